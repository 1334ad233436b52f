import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { Tensor, tensor } from '../../../dist/index.js';
import { expectError, readAnswers } from '../../helpers/index.js';

const code = 'ERR_TORCH_ARGUMENT';
const answers = readAnswers('values/tensors');

describe('tensor()', () => {
  test.each([
    [[1, 2.5], 'float32', Float32Array],
    [[1n, 2n], 'int64', BigInt64Array],
    [[true, false], 'bool', Uint8Array],
    [Float64Array.of(1, 2), 'float64', Float64Array],
    [Int8Array.of(1, 2), 'int8', Int8Array],
    [Int16Array.of(1, 2), 'int16', Int16Array],
    [Int32Array.of(1, 2), 'int32', Int32Array],
    [Buffer.from([1, 2]), 'uint8', Uint8Array],
    [Uint8ClampedArray.of(1, 2), 'uint8', Uint8Array],
    [Uint16Array.of(1, 2), 'uint16', Uint16Array],
    [Uint32Array.of(1, 2), 'uint32', Uint32Array],
    [BigUint64Array.of(1n, 2n), 'uint64', BigUint64Array],
  ])('makes %o a %s tensor', (data, dtype, ArrayType) => {
    const made = tensor(data);
    expect(made).toBeInstanceOf(Tensor);
    expect([made.dtype, made.shape, made.device]).toEqual([dtype, [2], 'cpu']);
    expect(made.data).toBeInstanceOf(ArrayType);
    expect([made.toArray()].flat()).toEqual([...data]);
  });

  test('takes a shape from nesting, from its argument, or none from a scalar', () => {
    const nested = [[[1, 2, 3]], [[4, 5, 6]]];
    expect(tensor(nested).shape).toEqual([2, 1, 3]);
    expect([...tensor(nested).data]).toEqual([1, 2, 3, 4, 5, 6]);
    expect(tensor([1, 2, 3, 4, 5, 6], [2, 1, 3]).toArray()).toEqual(nested);
    expect([tensor(7).shape, tensor(7).toArray()]).toEqual([[], 7]);
    expect([tensor([]).shape, tensor([[], []]).shape]).toEqual([[0], [2, 0]]);
    expect(tensor([], [2, 0]).toArray()).toEqual([[], []]);
  });

  test('takes rows that are typed arrays', () => {
    expect(tensor([Float32Array.of(1, 2), Float32Array.of(3, 4)]).shape).toEqual([2, 2]);
  });

  test('copies its data and its shape', () => {
    const data = Float32Array.of(0, 1, 2, 3).subarray(1, 3);
    const shape = [1, 2];
    const made = tensor(data, shape);
    data.fill(9);
    shape[1] = 100;
    expect(made.toArray()).toEqual([[1, 2]]);
  });

  test('converts to a stated dtype, rounding only to floats', () => {
    expect(tensor([2 ** 24 + 1], undefined, 'float32').item()).toBe(2 ** 24);
    expect(tensor([2 ** 24 + 1], undefined, 'int64').item()).toBe(2n ** 24n + 1n);
    expect(tensor([3n], undefined, 'float64').item()).toBe(3);
    expect(tensor(Int32Array.of(-1), undefined, 'int64').item()).toBe(-1n);
    expect(tensor(Float64Array.of(0.1), undefined, 'float32').item()).toBe(Math.fround(0.1));
  });

  test('keeps half-precision data as raw bits, and decodes it in toArray', () => {
    const [half, brain] = [tensor([1, -2], [2], 'float16'), tensor([1, -2], [2], 'bfloat16')];
    expect([half.data, brain.data]).toEqual([Uint16Array.of(0x3c00, 0xc000), Uint16Array.of(0x3f80, 0xc000)]);
    expect([...half.toArray(), ...brain.toArray()]).toEqual([1, -2, 1, -2]);
  });

  test.each(['float16', 'bfloat16'])('rounds to %s as PyTorch does', async (dtype) => {
    const { args, result } = answers[`rounding to ${dtype}`];
    expect(tensor(args[0].toArray(), undefined, dtype).data).toEqual(result.data);
    expect((await args[0].to({ dtype })).data).toEqual(result.data);
  });

  test.each([
    ['a whole number that float32 would change', [[16777217]], ['16777217', /int64|bigint/]],
    ['a fraction for an integer dtype', [[1.5], undefined, 'int32'], ['1.5']],
    ['NaN for an integer dtype', [[Number.NaN], undefined, 'int64'], ['NaN']],
    ['too much for uint8', [[256], undefined, 'uint8'], ['256']],
    ['too little for uint8', [[-1], undefined, 'uint8'], ['-1']],
    ['too much for int8, in a typed array', [Int32Array.of(128), undefined, 'int8'], ['128']],
    ['too much for int64', [[2n ** 63n]], ['9223372036854775808']],
    ['an unsafe number for int64', [[2 ** 53 + 2], undefined, 'int64'], []],
    ['ragged rows', [[[1, 2], [3]]], ['2', '1']],
    ['uneven depth', [[[1], 2]], []],
    ['strings', [['1']], ['string']],
    ['null among numbers', [[1, null]], ['null']],
    [
      'a shape of another size',
      [
        [1, 2, 3],
        [2, 2],
      ],
      ['3', /4|2, 2/],
    ],
    [
      'negative sizes',
      [
        [1, 2],
        [-1, -2],
      ],
      [],
    ],
    ['a fractional size', [[1], [0.5, 2]], []],
    ['a dtype in place of the shape', [[1], 'int64'], [/shape/]],
    ['an unknown dtype', [[1], [1], 'float8'], ['float8', 'float32']],
    ['an inherited name as dtype', [[1], [1], 'constructor'], []],
    ['an object', [{}], []],
    ['nothing', [], []],
  ])('refuses %s', async (_title, args, message) => {
    await expectError(() => tensor(...args), { code, message });
  });
});

describe('a Tensor', () => {
  test('gives the item of any one-element tensor, and of no other', async () => {
    expect([tensor([[[2]]]).item(), tensor(3n).item(), tensor([true]).item()]).toEqual([2, 3n, true]);
    await expectError(() => tensor([1, 2]).item(), { code });
    await expectError(() => tensor([]).item(), { code });
  });

  test('is flat in JSON, with an int64 beyond 2^53 as a string', () => {
    const json = (value) => JSON.parse(JSON.stringify(value));
    expect(json(tensor([[1n], [2n ** 53n + 1n]]))).toEqual({
      dtype: 'int64',
      shape: [2, 1],
      data: [1, '9007199254740993'],
    });
    expect(json(tensor([1.5], [], 'float16'))).toEqual({ dtype: 'float16', shape: [], data: [1.5] });
    expect(json(tensor([true]))).toEqual({ dtype: 'bool', shape: [1], data: [true] });
  });

  test('prints briefly, however large', () => {
    const printed = inspect(tensor(new Float32Array(1_000_000), [1000, 1000]));
    expect(printed).toMatch(/float32/);
    expect(printed).toMatch(/1000, ?1000/);
    expect(printed.length).toBeLessThan(400);
  });

  test('converts with to(), leaving the original', async () => {
    const original = tensor([1, 2]);
    expect((await original.to({ dtype: 'int64', device: 'cpu' })).toArray()).toEqual([1n, 2n]);
    expect(original.toArray()).toEqual([1, 2]);
    await expectError(original.to({ dtype: 'float8' }), { code });
    await expectError(original.to({ device: 'cuda:99' }), { code: 'ERR_TORCH_DEVICE' });
  });

  test('may be disposed twice, and is unusable after', async () => {
    const made = tensor([1]);
    made[Symbol.dispose]();
    made.dispose();
    await expectError(() => made.toArray(), { code: 'ERR_TORCH_DISPOSED' });
  });
});
