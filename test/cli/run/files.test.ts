import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { converted } from '../../../dist/cli/run/convert.js';
import { jsonValues } from '../../../dist/cli/run/json-stream.js';
import { parseNpz, parseSafetensors } from '../../../dist/cli/run/named-arrays.js';
import { TorchError, tensor } from '../../../dist/index.js';
import { exact, expectClose, modelPath, readAnswers, root } from '../../helpers/index.js';
import { cli, jsonLines, main } from '../cli.js';

const RANKER = 'values/ranker_traced';
const { args, result } = readAnswers(RANKER)['a batch of 5'];
const [users, dense] = [args[0].user.toArray().map(Number), args[0].dense.toArray()];
const logits = result.logits.toArray();
const file = (name: string) => modelPath(`cli/${name}`);

async function run(model: string, input: string | Buffer, ...words: string[]) {
  const outcome = await cli(['run', modelPath(model), '--nested', ...words], { input });
  return { ...outcome, results: jsonLines(outcome.stdout) };
}

describe('named arrays', () => {
  const parsers = [
    ['all.npz', parseNpz],
    ['all.safetensors', parseSafetensors],
  ];

  test.each(parsers)('%s is read as Python wrote it', (name, parse) => {
    expectClose(Object.fromEntries(parse(readFileSync(file(name)), name)), readAnswers('cli/arrays'), exact);
  });

  test.each(parsers)('%s with any bytes changed or cut is read or refused', (name, parse) => {
    const whole = readFileSync(file(name));
    const changes = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 4 });
    const property = fc.property(changes, fc.option(fc.integer({ min: 9, max: whole.length })), (bytes, length) => {
      const damaged = Buffer.from(whole);
      for (const [at, byte] of bytes) damaged[at] = byte;
      try {
        parse(damaged.subarray(0, length ?? whole.length), name);
      } catch (error) {
        expect(error).toBeInstanceOf(TorchError);
      }
    });
    fc.assert(property, { seed: 21, numRuns: 5000 });
  });

  test.each([
    [[file('ranker.npz')]],
    [[file('ranker.safetensors')]],
    [[`features=${file('ranker.npz')}`]],
    [[`dense=${file('dense.npy')}`, `features.user=${file('user.npy')}`]],
  ])("feed a dict, in the model's number types (%#)", async (words) => {
    const { results, stderr } = await run(RANKER, '', ...words);
    expectClose(
      results.map((each) => each.logits),
      [logits],
    );
    expect(stderr).toBe('');
  });

  test('feed bench too', async () => {
    const words = [
      modelPath(RANKER),
      file('ranker.npz'),
      '--batch-size',
      '1',
      '--concurrency',
      '1',
      '--seconds',
      '0.05',
    ];
    expect(await cli(['bench', ...words])).toMatchObject({ code: 0 });
  });

  test.each([
    [[file('all.npz')], /no input "float64". Its inputs are: user, dense/],
    [[`user=${file('user.npy')}`], /"dense": the model needs it/],
    [[file('user.npy')], /features takes several. Give an .npz/],
    [[file('ranker.npz'), `user=${file('user.npy')}`], /already gives features.user/],
    [[file('ranker.npz'), '--keep', 'id'], /--keep is for tables/],
  ])('are refused where they do not fit (%#)', async (words, message) => {
    expect(await run(RANKER, '', ...words)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
  });

  test.each([
    [[2n ** 24n], 'int64', 'float32', true],
    [[2n ** 24n + 1n], 'int64', 'float32', false],
    [[2n ** 53n + 1n], 'int64', 'float64', false],
    [[3], 'float16', 'int64', true],
    [[2.5], 'float32', 'int64', false],
    [[NaN], 'float32', 'int32', false],
    [[-1], 'int8', 'uint8', false],
    [[1, 0], 'uint8', 'bool', true],
    [[2], 'uint8', 'bool', false],
    [[1e300], 'float64', 'float32', false],
  ])('%s of %s becomes %s: %s', (data, from, to, isKept) => {
    const array = tensor(data, undefined, from);
    if (isKept) expectClose(converted(array, to, false, 'a'), tensor(data, undefined, to), exact);
    else expect(() => converted(array, to, false, 'a')).toThrow(`takes ${to}, which cannot hold element 0`);
    expect(converted(array, to, true, 'a').dtype).toBe(isKept ? to : from);
  });
});

describe('a table', () => {
  const rows = users.map((user, index) => [`00${index}`, user, `"${JSON.stringify(dense[index])}"`]);
  const table = (delimiter = ',', end = '\n') =>
    [['id', 'user', 'dense'], ...rows].map((row) => row.join(delimiter) + end).join('');
  const expected = logits.map((row, index) => ({ id: `00${index}`, logits: [row] }));

  test.each([
    ['commas', table()],
    ['tabs', table('\t')],
    ['semicolons, a BOM and CRLF', `\uFEFF${table(';', '\r\n')}`],
    ['bars and bare CR', table('|', '\r')],
    ["Excel's sep line", `sep=;\n${table(';')}`],
    ['a title and empty rows', `Scores, by user\n\n${table(',', '\n,,\n')}`],
    ['UTF-16', Buffer.from(`\uFEFF${table('\t', '\r\n')}`, 'utf16le')],
    ["pandas' index", table().replace(/^(?=.)/gm, (_, at) => (at ? '5,' : ','))],
    ['a comma at each end of line', table(',', ',\n')],
    ['spaces after the commas', table(', ')],
    ['a header in other letter case', table().replace('user', 'User').replace('dense', 'DENSE')],
  ])("with %s gives PyTorch's answer for each row", async (_, input) => {
    const { results, stderr } = await run(RANKER, input, '--keep', 'id');
    expectClose(
      results.map(({ id, result }) => ({ id, logits: result?.logits })),
      expected,
    );
    expect(stderr).toBe(`${users.length} requests, 0 failed\n`);
  });

  test('whose columns name no input is the rows of the one tensor', async () => {
    const { results, stderr } = await run('values/tensors', 'name;a;b\n"x\nx";0,5;2\ny;-1e2;1,250\n', '--keep', 'name');
    expect(results).toEqual([
      { name: 'x\nx', result: [[0.5, 2]] },
      { name: 'y', result: [[-100, 1.25]] },
    ]);
    expect(stderr).toContain('each row of it is: a, b');
  });

  test('keeps text as it is, and integers exact', async () => {
    const texts = ['007', ' a, "b"\nc ', '[1]', '5" é\uFFFD'];
    const input = `s\n007\n" a, ""b""\nc "\n[1]\n5" é\uFFFD\n`;
    expect((await run('values/scalars', input, '--method', 'text')).results.map(([text]) => text)).toEqual(texts);
    const sums = await run('values/scalars', 'n,step,note\n9007199254740993,1,x\n5,,y\n', '--method', 'add_int');
    expect(sums).toMatchObject({ results: ['9007199254740994', 5], stderr: expect.stringContaining('ignored: note') });
  });

  test.each([
    ['a;b\n1.234;2\n1,5;2\n', ['point in 1.234', [[1.5, 2]]]],
    ['a;b\n1.234;2\n', ['point in 1.234']],
    ['a;b\n1,234;0.5\n', ['comma in 1,234']],
    ['a\tb\n1,5\t1.234\n', ['point in 1.234']],
    ['a;b\n1.125;2\n0.5;2\n', [[[1.125, 2]], [[0.5, 2]]]],
    ['X,Y\n1.125,2\n', [[[1.125, 2]]]],
  ])('%j is read, except for its ambiguous numbers', async (input, wanted) => {
    const { results } = await run('values/tensors', input);
    const expected = wanted.map((each) => (typeof each === 'string' ? expect.stringContaining(each) : each));
    expect(results.map((each) => each.error?.message ?? each)).toEqual(expected);
  });

  test('reports each bad row by its line, and goes on', async () => {
    const input = Buffer.from('id\tn\n"a\nb"\tx\nc\t\nd\t1,234\ne\n\xE9\t1\nf\t1\t2\ng\t3\n', 'latin1');
    const { code, stderr, results } = await run('values/scalars', input, '--method', 'add_int', '--keep', 'id');
    expect([code, results.map(({ error }) => error?.line), results.at(-1)]).toEqual([
      1,
      [2, 4, 5, 6, 7, 8, undefined],
      { id: 'g', result: 3 },
    ]);
    expect(stderr).toMatch(
      /"n": expected a number.*\n.*empty.*\n.*decimals or thousands.*\n.*1 cell.*\n.*UTF-8.*\n.*3 cells/,
    );
  });

  test.each([
    ['user,other\n1,2\n', [], 'no column "dense"'],
    ['user,user,dense\n1,2,3\n', [], 'two columns'],
    [table(), ['--keep', 'ID'], 'no column "ID"'],
  ])('is refused as a whole for its header (%#)', async (input, words, message) => {
    expect(await run(RANKER, input, ...words)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});

describe('JSON', () => {
  test('may be any run of values, compact or pretty, in chunks of any size', async () => {
    const request = fc.oneof(
      fc.array(fc.jsonValue({ maxDepth: 2 })),
      fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 })),
    );
    const piece = fc.tuple(request, fc.constantFrom(0, 2, '\t'), fc.constantFrom('', ' ', '\n', '\r\n\r\n'));
    const property = fc.asyncProperty(fc.array(piece), fc.integer({ min: 1, max: 50 }), async (pieces, size) => {
      const texts = pieces.map(([value, indent]) =>
        JSON.stringify(value, (_, item) => (typeof item === 'number' ? item | 0 : item), indent),
      );
      const bytes = Buffer.from(texts.map((text, index) => text + pieces[index][2]).join(''));
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
        bytes.subarray(at * size, (at + 1) * size),
      );
      const read = [];
      for await (const { value } of jsonValues(chunks)) read.push(JSON.stringify(value));
      expect(read).toEqual(texts.map((text) => JSON.stringify(JSON.parse(text))));
    });
    await fc.assert(property, { seed: 21, numRuns: 500 });
  });

  test("may be the server's request body, and a field may be kept", async () => {
    const inputs = [
      { name: 'user', datatype: 'INT64', shape: [users.length], data: users },
      { name: 'dense', datatype: 'FP32', shape: args[0].dense.shape, data: dense },
    ];
    const requests = [
      { id: 'a', inputs },
      { id: 7, user: users, dense },
      [{ id: null, features: { user: users, dense } }],
      { inputs },
    ];
    const { results } = await run(
      RANKER,
      requests.map((each) => JSON.stringify(each, null, 2)).join('\n'),
      '--keep',
      'id',
    );
    expectClose(
      results.slice(0, 3).map(({ id, result }) => [id, result.logits]),
      ['a', 7, null].map((id) => [id, logits]),
    );
    expect(results[3].error.message).toContain('no field "id"');
  });
});

test.each([
  ['A JPEG image', 'a binary file', readFileSync(join(root, 'examples', 'photos', 'cat.jpg'))],
  ['A PNG image', 'a binary file', Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex')],
  ['A WAV recording', 'a binary file', 'RIFF\x24\0\0\0WAVEfmt '],
  ['A Parquet file', 'a binary file', 'PAR1\x15\x04\x15'],
  ['A gzip file', 'a binary file', gzipSync('[1]')],
  ['A model', 'a zip archive, but not an .npz', readFileSync(modelPath(RANKER))],
  ['UTF-16 without a BOM', 'UTF-16 without a BOM', Buffer.from('[1, 2]\n', 'utf16le')],
  ['UTF-16 with half a surrogate pair', 'not UTF-16LE text', Buffer.from('\uFEFF["\uD800"]\n', 'utf16le')],
  ['UTF-16 with an odd last byte', 'not UTF-16LE text', Buffer.from('\uFEFF[1]', 'utf16le').subarray(0, -1)],
  ['Prose', 'text, but not JSON', 'Dear reader,\nthis is prose.\n'.repeat(100)],
  ['A table without a header', 'text, but not JSON', '1,2\n3,4\n'],
])('%s is refused in one line, as %s', async (_, kind, input) => {
  const { code, stdout, stderr } = await run(RANKER, input);
  expect([code, stdout, stderr]).toEqual([
    1,
    '',
    expect.stringMatching(new RegExp(`^error: standard input is .*${kind}.*\\n$`)),
  ]);
});

test.each([
  ['a binary file', '\x01\x02\x03\n'],
  ['a table that lacks a column', `user\n${'7\n'.repeat(20)}`],
])('the refusal of %s ends the command, though its pipe stays open', async (_, start) => {
  const child = spawn(process.execPath, [main, 'run', modelPath(RANKER)]);
  onTestFinished(() => void child.kill());
  child.stdin.write(start);
  expect(await once(child, 'exit')).toEqual([1, null]);
});

test.each([5, 1000])('the %i rows before a quote that is never closed are all answered', async (count) => {
  const row = `${users[0]},"${JSON.stringify(dense[0])}"\n`;
  const { results } = await run(RANKER, `user,dense\n${row.repeat(count)}7,"[1, 2\n`);
  expect(results.pop().error).toMatchObject({ line: count + 2, message: expect.stringContaining('Quote Not Closed') });
  expectClose(
    results.map((each) => each.logits),
    Array(count).fill([logits[0]]),
  );
});
