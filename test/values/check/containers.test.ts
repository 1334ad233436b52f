import { runInNewContext } from 'node:vm';
import { describe, expect, test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError, modelPath } from '../../helpers/index.js';

const model = loadSync(modelPath('values/containers'));
const call = (name, ...args) => model.method(name).call(...args);
const code = 'ERR_TORCH_ARGUMENT';
const x = tensor([1, 2]);

describe('accepts', () => {
  test('typed arrays for lists of numbers', async () => {
    expect(await call('lists', Int32Array.of(1, -2), Float32Array.of(0.5), [])).toEqual([[1, -2], [0.5], []]);
    expect(await call('lists', BigInt64Array.of(2n ** 60n), Uint8Array.of(3), [])).toEqual([[2n ** 60n], [3], []]);
  });

  test('an array for a NamedTuple, and an object in any key order', async () => {
    const grown = { corners: tensor([2, 4]), label: 'a!', score: 1 };
    expectClose(await call('grow', [x, 'a', 1]), grown, exact);
    expectClose(await call('grow', { score: 1, label: 'a', corners: x }), grown, exact);
  });

  test('undefined for an Optional inside a container', async () => {
    expect(await call('fill_gaps', [undefined, null])).toEqual([[null, null], 2]);
    expect((await call('grow', { corners: x, label: '', score: undefined })).score).toBeNull();
  });

  test('a Map for a Dict of str, keeping its order', async () => {
    const map = new Map(Object.entries({ b: 1 })).set('10', 2).set('2', 3);
    expect(await call('by_str', map)).toEqual([{ b: 1, 10: 2, 2: 3 }, ['b', '10', '2']]);
  });

  test('a plain object for a Dict of int', async () => {
    expect(await call('by_int', { 1: 'a' })).toEqual(new Map([[2, 'a']]));
  });

  test('an object without a prototype, and a frozen one', async () => {
    expect(await call('by_str', Object.assign(Object.create(null), { a: 1 }))).toEqual([{ a: 1 }, ['a']]);
    expect(await call('by_str', Object.freeze({ a: 1 }))).toEqual([{ a: 1 }, ['a']]);
  });

  test('values made in another realm, as under Jest', async () => {
    const [object, map] = runInNewContext('[{ a: new Float32Array(3), b: [[1], [2]] }, new Map([[1, "a"]])]');
    expect(await call('sizes', object)).toEqual({ a: [3], b: [2, 1] });
    expect(await call('by_int', map)).toEqual(new Map([[2, 'a']]));
  });

  test('the member of a Union that each value fits', async () => {
    const result = await call('mixed', { words: ['a', 'b'], numbers: [1, 2], typed: Float32Array.of(5) });
    expectClose(result, { words: 'a+b', numbers: tensor([2, 3]), typed: tensor([6]) }, exact);
  });

  test.each([
    [null],
    [2n ** 60n],
    ['é'],
    [[1, 2]],
    [[1, 'a', null, [2.5, true]]],
    [[]],
    [{ a: x, b: { c: [x, 1] } }],
    [new Map([[1, 'a']])],
  ])('%o as Any', async (value) => {
    expectClose(await call('any_echo', value), value, exact);
  });

  test('a list of 200,000 items', async () => {
    const many = Array.from({ length: 200_000 }, (_, i) => i);
    expect((await call('lists', many, many, []))[1]).toEqual(many);
  });
});

test('an empty Dict comes back as an object or a Map by its declared key type', async () => {
  expect((await call('by_str', new Map()))[0]).toEqual({});
  expect(await call('by_int', {})).toEqual(new Map());
});

test('a key __proto__ is an own key, and changes no prototype', async () => {
  const result = await call('sizes', new Map([['__proto__', x]]));
  expect(Object.getOwnPropertyDescriptor(result, '__proto__')).toMatchObject({ value: [2], enumerable: true });
  expect(Object.getPrototypeOf(result)).toBe(Object.prototype);
});

test("the model's writes to a container do not reach the caller's", async () => {
  const args = [[], {}, [[]]];
  await call('empties', ...args);
  expect(args).toEqual([[], {}, [[]]]);
});

test('a container is read when the call is made', async () => {
  const pair = [5, 3];
  const pending = call('of_list', pair);
  pair.length = 0;
  expect(await pending).toBe(2);
});

describe('refuses', () => {
  test.each([
    ['{} for a List', 'of_list', [{}], 'p', [/List/i]],
    ['{} for a Tuple', 'of_tuple', [{}], 'p', [/Tuple/i]],
    ['{} for a Tensor', 'any_values', [{}], 'x', ['Tensor']],
    ['[] for a Dict', 'by_str', [[]], 'd', [/Dict/i]],
    ['a string for a List', 'swap_pairs', ['ab'], 'pairs', [/List/i]],
    ['a string for a Tuple', 'swap_pairs', [['ab']], 'pairs[0]', [/Tuple/i]],
    ['a Set for a List', 'of_list', [new Set([1, 2])], 'p', ['Set']],
    ['a Promise for a Dict', 'by_str', [Promise.resolve({})], 'd', ['Promise']],
    ['a Date for a Dict', 'by_str', [new Date()], 'd', ['Date']],
    ['a Tensor for a Dict', 'sizes', [x], 'features', [/Dict/i, 'Tensor']],
    ['a short Tuple', 'of_tuple', [[1]], 'p', ['2', '1']],
    ['a long Tuple', 'of_tuple', [[1, 2, 3]], 'p', ['2', '3']],
    ['a wrong item', 'of_list', [[1, 'two']], 'p[1]', ['int']],
    ['a hole', 'of_list', [Object.assign([1], { 2: 3 })], 'p[1]', ['undefined']],
    ['a fraction in a typed array of int', 'of_list', [Float32Array.of(1, 2.5)], 'p[1]', ['2.5']],
    ['an unsigned number beyond int64', 'of_list', [BigUint64Array.of(1n, 2n ** 63n)], 'p[1]', []],
    ['a wrong value under an odd key', 'by_str', [{ 'odd key': 'x' }], 'd["odd key"]', ['int']],
    ['a wrong field', 'grow', [{ corners: x, label: 7, score: 1 }], 'box.label', ['str']],
    ['a missing field', 'grow', [{ corners: x, score: 1 }], undefined, ['label']],
    ['an unknown field', 'grow', [{ corners: x, label: '', score: 1, lable: '' }], undefined, ['lable']],
    ['a number as a key of str', 'by_str', [new Map([[1, 1]])], undefined, [/key/]],
    ['a word as a key of int', 'by_int', [{ one: 'a' }], undefined, ['one']],
    ['an empty string as a key of int', 'by_int', [{ '': 'a' }], undefined, [/key/]],
    ['two keys that are one int', 'by_int', [new Map().set(1, 'a').set(1n, 'b')], undefined, [/key/]],
    ['a value that fits no member of a Union', 'union_member', [[]], 'x', ['int', 'float', 'str']],
    ['a function as Any', 'any_echo', [{ f() {} }], 'x.f', [/function/i]],
    ['a wrong value deep inside', 'deep', [[{}, { a: [null, new Map([[4, [x, 'no']]])] }]], 'tree[1].a[1][4][1]', []],
  ])('%s', async (_title, name, args, path, message) => {
    await expectError(call(name, ...args), { code, path, message });
    expect(await call('of_two', 5, 3)).toBe(2);
  });

  test('one array for two parameters, with both counts', async () => {
    await expectError(call('of_two', [5, 3]), { code, message: ['2', '1'] });
  });

  test('a value that contains itself, or is nested without end', async () => {
    const loop = [];
    loop.push(loop);
    let deep = [];
    for (let i = 0; i < 200_000; i++) deep = [deep];
    for (const value of [loop, deep]) {
      await expectError(call('any_echo', value), { code });
      await expectError(call('sizes', { value }), { code });
    }
  });
});

test('a getter that throws rejects the call', async () => {
  const trap = Object.defineProperty({}, 'a', { enumerable: true, get: () => JSON.parse('{') });
  await expect(call('by_str', trap)).rejects.toThrow();
});

test('a getter that detaches an earlier buffer gives its old values or an error', async () => {
  const data = new Float32Array(100_000).fill(3);
  const detach = () => structuredClone(data, { transfer: [data.buffer] });
  const batch = Object.defineProperty({ a: data }, 'b', { enumerable: true, get: () => detach() && ['x'] });
  const outcome = await call('mixed', batch).then(
    ({ a }) => a.data.length === 100_000 && a.data.every((value) => value === 4),
    (error) => error.code === code,
  );
  expect(outcome).toBe(true);
});
