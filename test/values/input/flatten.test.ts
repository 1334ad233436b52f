import { expect, test } from 'vitest';
import { flatten, tensor, unflatten } from '../../../dist/index.js';
import { exact, expectClose, expectError } from '../../helpers/index.js';

const code = 'ERR_TORCH_ARGUMENT';
const [a, b, c] = [tensor([1]), tensor([2n]), tensor(true)];

test('leaves are the tensors themselves, in order', () => {
  const { leaves } = flatten({ first: a, rest: [b, { last: c }], label: 'x' });
  expect(leaves.map((leaf) => [a, b, c].indexOf(leaf))).toEqual([0, 1, 2]);
});

test.each([
  ['a lone tensor', a],
  ['no tensors', { list: [], object: {}, map: new Map() }],
  ['scalars that JSON lacks', [a, 2n ** 60n, Number.NaN, Number.NEGATIVE_INFINITY, Buffer.from([0xff]), null]],
  [
    'Maps',
    new Map()
      .set(1, a)
      .set(2n ** 60n, [b])
      .set(true, c),
  ],
  ['odd keys', Object.fromEntries(['__proto__', 'kind', 'toJSON', ''].map((key) => [key, a]))],
])('the structure survives JSON: %s', (_title, tree) => {
  const { leaves, structure } = flatten(tree);
  expectClose(unflatten(JSON.parse(JSON.stringify(structure)), leaves), tree, exact);
});

test('negative zero survives JSON', () => {
  expect(unflatten(JSON.parse(JSON.stringify(flatten([-0]).structure)), [])[0]).toBe(-0);
});

test('unflatten puts new leaves in place of the old', () => {
  expectClose(unflatten(flatten({ x: a, y: [b] }).structure, [c, a]), { x: c, y: [a] }, exact);
});

test('unflatten refuses the wrong number of leaves, and what is not a structure', async () => {
  const { structure } = flatten([a, b]);
  await expectError(() => unflatten(structure, [a]), { code });
  await expectError(() => unflatten(structure, [a, b, c]), { code });
  for (const junk of [null, {}, 'tensor']) await expectError(() => unflatten(junk, []), { code });
});

test('flatten refuses a tree that contains itself', async () => {
  const loop = { a };
  loop.self = loop;
  await expectError(() => flatten(loop), { code });
});
