// Inputs and results that are over a limit, or would exhaust a small heap if each line or cell became an object.
import { constants } from 'node:buffer';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { modelPath, temporaryFolder } from '../../helpers/index.js';
import { turnsFor } from '../../serve/support.js';
import { cli, jsonLines } from '../cli.js';

const env = { ...process.env, NODE_OPTIONS: '--max-old-space-size=256' };
const tinyHeap = { ...process.env, NODE_OPTIONS: '--max-old-space-size=64' };
const GOOD = '{"user": [7], "dense": [[0.5, 1, 2]]}';
const HEADER = 'user,dense\n7,"[0.5, 1, 2]"\n';

/** With `size`, zeros follow the contents, which take no room on disk. */
async function run(contents: string | Buffer, size?: number) {
  const file = join(temporaryFolder(), 'input');
  writeFileSync(file, contents);
  if (size) truncateSync(file, size);
  const outcome = await cli(['run', modelPath('values/ranker_traced'), file], { env });
  return { ...outcome, results: jsonLines(outcome.stdout) };
}

function withLength(before: string, length: number, after: string) {
  const field = Buffer.alloc(4);
  field.writeUInt32LE(length);
  return Buffer.concat([Buffer.from(before, 'latin1'), field, Buffer.from(after, 'latin1')]);
}

function npzThatClaims(size: number) {
  const zip = readFileSync(modelPath('cli/ranker.npz'));
  zip.writeUInt32LE(size, zip.indexOf('PK\x01\x02') + 24);
  return zip;
}

const manyValues = `{"__metadata__": [${'{},'.repeat(2 ** 23)}{}]}`;

test.each([
  ['JSON of too many bytes', () => run(`{"user": [1, 2, 3, 4`, 2 ** 30), /over the limit of \d+ bytes of JSON/],
  ['an .npz that unpacks to too much', () => run(npzThatClaims(2 ** 31 + 1)), /over the limit of 2147483648 bytes/],
  [
    'an .npy whose header has no end',
    () => run(withLength('\x93NUMPY\x02\0', 2 ** 25, `{'shape': (${'1,'.repeat(2 ** 23)})`), 2 ** 26),
    /damaged header/,
  ],
  [
    'a .safetensors with too long a header',
    () => run(withLength('', 2 ** 28, '\0\0\0\0{'), 2 ** 28 + 8),
    /header over the limit of 100000000 bytes/,
  ],
  [
    'a .safetensors with too full a header',
    () => run(withLength('', manyValues.length, `\0\0\0\0${manyValues}`)),
    /header over the limit of 1048576 values/,
  ],
])('%s is refused within a heap of 256 MB', async (_, action, message) => {
  const { code, stderr } = await action();
  expect(stderr).toMatch(message);
  expect(code).toBe(1);
});

// Later versions of Node have Buffers of any size.
test.runIf(constants.MAX_LENGTH <= 2 ** 32)('an array that no Buffer holds is refused by its size', async () => {
  const { stderr } = await run(readFileSync(modelPath('cli/dense.npy')), 2 ** 33);
  expect(stderr).toContain(`over the limit of ${constants.MAX_LENGTH} bytes`);
});

test('a request of too many JSON values fails alone', async () => {
  const { results } = await run(`${GOOD}\n[${'[0],'.repeat(2 ** 25)}0]\n${GOOD}\n`);
  expect(results[1].error).toMatchObject({
    line: 2,
    message: expect.stringContaining('limit of 67108864 JSON values'),
  });
  expect(results).toMatchObject([{ logits: {} }, { error: {} }, { logits: {} }]);
});

test.each([
  ['arrays', () => '[0]'],
  ['empty objects', () => '{}'],
  ['objects with keys of their own', (index) => `{"k${index}":0.5}`],
  ['strings', (index) => `"${index}"`],
])('a request of more %s than the heap holds fails alone', async (_, item) => {
  const items = Array.from({ length: 5e6 }, (_, index) => item(index));
  const { results } = await run(`${GOOD}\n[${items}]\n${GOOD}\n`);
  const error = { line: 2, message: expect.stringMatching(/would not fit in Node's heap.*--max-old-space-size/) };
  expect(results).toMatchObject([{ logits: {} }, { error }, { logits: {} }]);
});

test('a tensor of two million short rows is read', async () => {
  const { results } = await run(`{"user": [7], "dense": [[0.5, 1, 2]], "spare": [${'[0],'.repeat(2e6)}[0]]}`);
  expect(results).toEqual((await run(GOOD)).results);
});

test.each([
  ['millions of empty cells', `${','.repeat(2 ** 25)}1`, 'at least 65538 cells'],
  ['a cell of a million digits and a letter', `${'1'.repeat(2 ** 20)}x,1`, 'expected a number'],
  ['a cell of millions of lists', `"[${'[0],'.repeat(5e6)}0]",1`, "would not fit in Node's heap"],
  ['a cell of millions of lines', `"${'\n'.repeat(2 ** 24)}x",1`, 'expected a number'],
  ['a quote that is never closed', `"${'x'.repeat(2 ** 26 + 2)}`, 'over the limit of 67108864 bytes'],
])('a row of %s is refused, and the one before it is answered', async (_, row, message) => {
  const { results } = await run(`${HEADER}${row}\n`);
  expect(results).toMatchObject([{ logits: {} }, { error: { line: 3, message: expect.stringContaining(message) } }]);
});

test('a request that is pretty-printed over millions of lines is read', async () => {
  const padding = `"padding": [\n${'  0,\n'.repeat(2 ** 22)}  0\n]`;
  const file = join(temporaryFolder(), 'input');
  writeFileSync(file, `{\n${padding},\n${GOOD.slice(1)}\n`);
  const { stdout } = await cli(['run', modelPath('values/ranker_traced'), file, '--keep', 'padding'], { env });
  const [{ padding: kept, result }] = jsonLines(stdout);
  expect([kept.length, result]).toEqual([2 ** 22 + 1, (await run(GOOD)).results[0]]);
});

test('a result whose text is larger than the heap is printed whole', async () => {
  const [count, file] = [2 ** 22, join(temporaryFolder(), 'input')];
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${count},), }\n`;
  const data = Buffer.from(new Float32Array(count).fill(0.1).buffer);
  writeFileSync(file, Buffer.concat([withLength('\x93NUMPY\x02\0', header.length, header), data]));
  const { stdout } = await cli(['run', modelPath('serve/echo'), file, '--nested'], { env: tinyHeap });
  // A failed comparison of the texts themselves would print them.
  expect(stdout === `[${Array(count).fill('0.10000000149011612')}]\n`).toBe(true);
});

test('requests that wait for a slow model do not keep their JSON', async () => {
  const file = join(temporaryFolder(), 'input');
  // Each takes 2 MB once parsed, and all wait behind the first.
  writeFileSync(file, `[[${await turnsFor(4000)}]]\n${`[[${Array(2 ** 18).fill(0)}]]\n`.repeat(48)}`);
  const { stdout, code } = await cli(['run', modelPath('serve/busy'), file, '--tensor', 'turns=int32'], {
    env: tinyHeap,
  });
  expect([code, stdout.split('\n').length]).toEqual([0, 50]);
});
