import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { expectError, modelPath } from '../../helpers/index.js';

const model = loadSync(modelPath('values/scalars'));
const call = (name, ...args) => model.method(name).call(...args);

test('a small bigint is an int, and comes back as a number', async () => {
  expect(await call('add_int', 41n, 1n)).toBe(42);
});

test('negative zero keeps its sign as a float, and is plain zero as an int', async () => {
  expect((await call('halve', -0))[0]).toBe(-0);
  expect(await call('add_int', -0)).toBe(0);
});

test('a Scalar takes a bigint and a boolean', async () => {
  expect((await call('fill', 2n ** 60n + 1n)).item()).toBe(2n ** 60n + 1n);
  expect((await call('fill', true)).item()).toBe(true);
});

test('a string that is not UTF-8 comes back as a Buffer', async () => {
  const byte = await call('first_byte', 'é');
  expect(Buffer.isBuffer(byte)).toBe(true);
  expect([...byte]).toEqual([0xc3]);
});

test.each([
  ['a stray byte', [0x61, 0xff, 0x00]],
  ['an overlong NUL', [0xc0, 0x80]],
  ['an encoded surrogate', [0xed, 0xa0, 0x80]],
  ['a code point beyond Unicode', [0xf4, 0x90, 0x80, 0x80]],
  ['a cut sequence', [0xf0, 0x9f, 0x98]],
])('raw bytes make the round trip: %s', async (_title, bytes) => {
  expect(await call('text', Uint8Array.from(bytes))).toEqual([Buffer.from(bytes), bytes.length]);
});

test('raw bytes that are UTF-8 come back as a string', async () => {
  expect(await call('text', Buffer.from('--é--').subarray(2, 4))).toEqual(['é', 2]);
});

test('a long string makes the round trip', async () => {
  const long = 'é😀\0'.repeat(500_000);
  const [back, bytes] = await call('text', long);
  expect([back === long, bytes]).toEqual([true, 3_500_000]);
});

test('undefined takes the default, and is None where there is no default', async () => {
  expect(await call('limit', undefined, undefined, 2)).toEqual([5, 'top', 2]);
  expect(await model.method('limit').run({ n: undefined, label: 'x' })).toEqual([5, 'x', 0.5]);
  expect(await call('nothing', undefined)).toBeNull();
});

test('arguments by name may skip a default and come in any order', async () => {
  const result = await model.method('defaults').run({ k: 10, x: tensor([1, 2]) });
  expect(result.toArray()).toEqual([10, 20]);
});

test.each([
  ['add_int', 'n', 2.5, ['int', '2.5']],
  ['add_int', 'n', 2 ** 53, [/bigint/i]],
  ['add_int', 'n', Number.NaN, ['NaN']],
  ['add_int', 'n', Number.POSITIVE_INFINITY, ['Infinity']],
  ['add_int', 'n', 2n ** 63n, ['9223372036854775808']],
  ['add_int', 'n', -(2n ** 63n) - 1n, ['9223372036854775809']],
  ['add_int', 'n', '3', ['int', 'string']],
  ['add_int', 'n', true, ['int']],
  ['add_int', 'n', null, ['int', 'null']],
  ['add_int', 'n', Symbol('n'), [/symbol/i]],
  ['halve', 'x', '2.5', ['float']],
  ['halve', 'x', [2.5], ['float']],
  ['negate', 'flag', 1, ['bool']],
  ['negate', 'flag', 'false', ['bool']],
  ['fill', 'value', '3', []],
  ['text', 's', 3, ['str']],
  ['text', 's', new Float32Array(1), ['str']],
  ['text', 's', 'a\ud800', [/surrogate|Unicode|UTF/]],
  ['nothing', 'x', 0, [/None|null/]],
  ['other_colour', 'colour', 'BLUE', ['BLUE', 'RED', 'GREEN']],
  ['other_colour', 'colour', 'constructor', ['RED']],
  ['other_colour', 'colour', 1, ['RED']],
  ['device_parts', 'device', 'toaster', ['toaster']],
  ['device_parts', 'device', 'cuda:-1', []],
  ['device_parts', 'device', 0, [/device/i]],
  ['square', 'z', { re: 1 }, ['im']],
  ['square', 'z', '1+2j', ['complex']],
])('%s refuses %s = %o', async (name, parameter, value, message) => {
  const error = await expectError(call(name, value), { code: 'ERR_TORCH_ARGUMENT', message });
  expect(error.path?.split('.')[0]).toBe(parameter);
});
