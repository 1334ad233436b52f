import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { parseNpy } from '../../../dist/cli/run/npy.js';
import { tensor } from '../../../dist/index.js';
import { expectClose, modelPath, readAnswers, temporaryFolder } from '../../helpers/index.js';
import { writeFiles } from '../../install/machine.js';
import { cli, jsonLines, main } from '../cli.js';

async function run(model: string, input: string | Buffer, ...args: string[]) {
  const outcome = await cli(['run', modelPath(model), ...args], { input });
  return { ...outcome, results: jsonLines(outcome.stdout) };
}

const addInt = (input) => run('values/scalars', input, '--method', 'add_int');
const revived = (result) =>
  Object.fromEntries(Object.entries(result).map(([key, { data, shape, dtype }]) => [key, tensor(data, shape, dtype)]));

describe('JSON', () => {
  test("gives PyTorch's answer, for each form of a request", async () => {
    const [{ args, result }] = Object.values(readAnswers('values/ranker_traced'));
    const [{ user, dense }] = args;
    const plain = { user: user.toArray().map(Number), dense: dense.toArray() };
    const input = [args, [plain], { features: plain }, plain].map((request) => JSON.stringify(request)).join('\n');
    const { code, results } = await run('values/ranker_traced', input);
    expect(code).toBe(0);
    expectClose(results.map(revived), Array(4).fill(result));
  });

  test('is read from a file, over many lines, and an error names its line and column', async () => {
    const folder = writeFiles(temporaryFolder(), {
      'good.json': '\uFEFF{\r\n  "n": 2,\r\n\r\n  "step": 3\r\n}\r\n',
      'bad.json': '{\n  "n": 2,\n\n  "step" 3\n}\n',
    });
    const from = (name: string) => run('values/scalars', '', join(folder, name), '--method', 'add_int');
    expect(await from('good.json')).toMatchObject({ code: 0, stdout: '5\n', stderr: '' });
    const { code, stderr } = await from('bad.json');
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: `line 4: Invalid JSON at column 10: expected ':', got "3".\n`,
    });
    expect((await from('absent.json')).stderr).toMatch(/^error: Cannot read the input .*absent.json/);
  });

  test('may be an array of requests by name', async () => {
    const { results, stderr } = await addInt('[\n{"n": 1, "step": 2},\n{"m": 1}\n]');
    expect(results).toMatchObject([3, { error: { line: 1, item: 2 } }]);
    expect(stderr).toMatch(/^line 1, item 2: /);
  });

  test('keeps 64-bit integers exact, in and out', async () => {
    const { results } = await addInt('[9007199254740993]\n["9223372036854775806", 1]');
    expect(results).toEqual(['9007199254740993', '9223372036854775807']);
    const ids = await run('values/tensors', '[[1, 9007199254740993]]\n[[2]]', '--tensor', 'x=int64', '--nested');
    expect(ids.results).toEqual([[1, '9007199254740993'], [2]]);
  });

  test.each([
    [
      'values/scalars',
      'halve',
      '[NaN]\n["-Infinity"]',
      [
        ['NaN', 'nan'],
        ['-Infinity', '-inf'],
      ],
    ],
    ['values/scalars', 'first_byte', '["é"]\n[{"base64": "/w=="}]', [{ base64: 'ww==' }, { base64: '/w==' }]],
    ['values/containers', 'by_int', '[{"1": "a"}]', [{ 2: 'a' }]],
    ['values/containers', 'by_str', '[{"__proto__": 1}]', [JSON.parse('[{"__proto__": 1}, ["__proto__"]]')]],
    ['values/objects', 'labels', '[["a"]]', [{ labels: [{ text: 'a' }] }]],
  ])('%s %s has a JSON form', async (model, method, input, expected) => {
    expect((await run(model, input, '--method', method)).results).toEqual(expected);
  });
});

describe('JSON Lines', () => {
  const utf16 = Buffer.from('\uFEFF["é😀"]\r\n["b"]\r\n', 'utf16le');

  test.each([
    ['a BOM, CRLF and blank lines', '\uFEFF\r\n["é😀"]\r\n \t\r\n\r\n["b"]\r\n\r\n'],
    ['bare CR', '["é😀"]\r["b"]'],
    ['files joined with their BOMs', '\uFEFF["é😀"]\n\uFEFF["b"]\n'],
    ['UTF-16', utf16],
    ['big-endian UTF-16', Buffer.from(utf16).swap16()],
  ])('reads %s', async (_, input) => {
    const { code, results } = await run('values/scalars', input, '--method', 'text');
    expect({ code, results }).toEqual({
      code: 0,
      results: [
        ['é😀', 6],
        ['b', 1],
      ],
    });
  });

  test('reports each bad line by number, in its place, and goes on', async () => {
    const { code, stderr, results } = await addInt(Buffer.from('[1,\n[1]\n\n[2.5]\n["\xE9"]\n7\n[2, 3]\n', 'latin1'));
    expect(code).toBe(1);
    expect(results.map((result) => (result.error ? `line ${result.error.line}` : result))).toEqual([
      'line 1',
      1,
      'line 4',
      'line 5',
      'line 6',
      5,
    ]);
    expect(results[2].error).toMatchObject({ code: 'ERR_TORCH_ARGUMENT', path: 'n' });
    expect(stderr).toMatch(/^line 1: Invalid JSON.*\nline 4: .*2\.5.*\nline 5: This is not UTF-8.*\nline 6: /);
    expect(stderr).toContain('6 requests, 4 failed');
  });

  test.each([
    ['truncated', '[1]\n{"n": [\n[2]\n["a\n[3]\n', [1, 'line 2', 2, 'line 4', 3]],
    ['truncated, with CRLF', '{"n":\r\n[1]\r\n\r\n[2\r\n[3]', ['line 1', 1, 'line 4', 3]],
    ['pretty-printed, with bare CR', '[1]\r{\r  "n": 1\r  "step": 2\r}\r[3]', [1, 'line 4', 3]],
    ['pretty-printed, with an invalid byte', '{\n  "n": 1,\n  "\xE9": 2\n}\n[3]', ['line 3', 3]],
  ])('a bad request that is %s fails alone', async (_, input, expected) => {
    const { results } = await addInt(Buffer.from(input, 'latin1'));
    expect(results.map((result) => (result.error ? `line ${result.error.line}` : result))).toEqual(expected);
  });

  test('keeps thousands of batched lines of different shapes in order', async () => {
    const rows = Array.from({ length: 3000 }, (_, index) => [Array(1 + (index % 3)).fill(index)]);
    const input = rows.map((row) => JSON.stringify([row])).join('\n');
    expect((await run('values/tensors', input, '--nested')).results).toEqual(rows);
  });

  test('runs a model with state line by line', async () => {
    const { results } = await run('state/accumulator', '[[1]]\n[[2]]\n[[3]]', '--nested');
    expect(results).toEqual([[1], [3], [6]]);
  });

  test('answers a line before the next is written, and ends quietly when its reader does', async () => {
    const child = spawn(process.execPath, [main, 'run', modelPath('values/scalars'), '--method', 'add_int']);
    const [stderr, lines] = [text(child.stderr), createInterface(child.stdout)];
    for (const n of [1, 2]) {
      child.stdin.write(`[${n}]\n`);
      expect(await once(lines, 'line')).toEqual([String(n)]);
    }
    child.stdout.destroy();
    child.stdin.write('[3]\n');
    expect(await once(child, 'exit')).toEqual([0, null]);
    expect(await stderr).toBe('');
  });

  test.each([
    ['\n\n', 'The input is empty'],
    ['PK\x03\x04 and so on', 'is a zip archive'],
  ])('refuses %j', async (input, message) => {
    expect(await addInt(input)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });
});

describe('.npy', () => {
  const file = (name: string) => modelPath(`cli/${name}.npy`);

  test.each(Object.entries(readAnswers('cli/arrays')))('%s is read as NumPy wrote it', (name, expected) => {
    expectClose(parseNpy(readFileSync(file(name)), name), expected, { atol: 0, rtol: 0 });
  });

  test('that is cut anywhere, or holds text, is refused', () => {
    const whole = readFileSync(file('float64'));
    for (let length = 6; length < whole.length; length++) {
      expect(() => parseNpy(whole.subarray(0, length), 'a.npy')).toThrow(/^a.npy .*Save/);
    }
    expect(() => parseNpy(readFileSync(file('text')), 'a.npy')).toThrow('holds text, objects, dates or records');
  });

  test('comes from standard input, or one file for each argument', async () => {
    const data = [0, 0.5, 1, 1.5, 2, 2.5];
    const piped = await run('values/tensors', readFileSync(file('float64')), '--tensor', 'x=float32');
    expect(piped.results).toEqual([{ dtype: 'float32', shape: [2, 3], data }]);
    const both = await run('values/tensors', '', file('float64'), file('float16'), '--method', 'cast_like');
    expect(both.results).toEqual([{ dtype: 'float16', shape: [2, 3], data }]);
  });
});
