import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { modelPath, runNode } from '../helpers/index.js';

/** Each input takes a few bytes, and would expand to more memory than any machine has. */
const OVERSIZED = {
  'arrays that double': 'echo(nest(40, (inner) => [inner, inner]))',
  'objects that double': 'echo(nest(40, (inner) => ({ a: inner, b: inner })))',
  'a tree to flatten that doubles': 'torch.flatten(nest(40, (inner) => [inner, inner]))',
  'a structure that doubles': `torch.unflatten({ version: 1, root: nest(40, (inner) =>
    ({ kind: 'array', items: [inner, inner] }), { kind: 'undefined' }) }, [])`,
  'deep nesting': 'echo(nest(1e5, (inner) => [inner]))',
  'a sparse list': 'echo(new Array(2 ** 32 - 1))',
  'a tensor of shared rows': 'torch.tensor(nest(4, (inner) => Array(1000).fill(inner)))',
  'a tensor of shared empty rows': 'torch.tensor(nest(4, (inner) => Array(1000).fill(inner), []))',
  'tensors that are too large together': `model.method('sizes').callSync({ a: [1], b: nest(3, (inner) => Array(512).fill(inner)) })`,
  'the rows of an empty tensor': 'torch.tensor([], [2 ** 40, 0]).toArray()',
  'a path': `model.method('sizes', { tensors: { ['features["' + 'a'.repeat(2e7) + '"]']: {} } })`,
};

test('what is over a limit is refused within a heap of 256 MB', async () => {
  const cases = Object.entries(OVERSIZED).map(([name, source]) => `[${JSON.stringify(name)}, () => ${source}]`);
  const { code, stdout, stderr } = await runNode(
    `const model = torch.loadSync(modelPath('values/containers'));
    const echo = (value) => model.method('any_echo').callSync(value);
    const nest = (levels, wrap, leaf = 1) => Array(levels).fill().reduce(wrap, leaf);
    for (const [name, action] of [${cases}]) {
      try { action(); } catch (error) { console.log(name, error.code, /limit|too many/.test(error.message)); }
    }`,
    { nodeArgs: ['--max-old-space-size=256'] },
  );
  expect(stdout.trim().split('\n')).toEqual(Object.keys(OVERSIZED).map((name) => `${name} ERR_TORCH_ARGUMENT true`));
  expect(code, stderr).toBe(0);
});

test('nesting up to the limit works', async () => {
  const model = await load(modelPath('values/containers'));
  const nested = Array.from({ length: 64 }).reduce((inner) => [inner], 1);
  expect(await model.method('any_echo').call(nested)).toEqual(nested);
});
