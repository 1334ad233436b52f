import { inspect } from 'node:util';
import { expect } from 'vitest';
import { Tensor, TorchError } from '../../dist/index.js';

export const exact = { atol: 0, rtol: 0 };

/**
 * Compares two trees of values. Containers, dtypes, shapes and integer tensors must be equal; floats may differ by
 * `atol + rtol * |expected|`. The order of keys does not matter.
 */
export function expectClose(actual, expected, { atol = 1e-6, rtol = 1e-5 } = {}, path = 'result'): void {
  const isClose = (a, b) =>
    Object.is(a, b) || (typeof a === 'number' && Number.isFinite(b) && Math.abs(a - b) <= atol + rtol * Math.abs(b));
  const fail = (place: string, a, b) => expect.fail(`${place} is ${inspect(a)}, expected ${inspect(b)}`);
  const compareAt = (step: string, a, b) => expectClose(a, b, { atol, rtol }, path + step);

  if (kindOf(actual) !== kindOf(expected)) fail(path, actual, expected);
  if (expected instanceof Tensor) {
    const layoutOf = ({ dtype, shape }) => ({ dtype, shape: [...shape] });
    expect(layoutOf(actual), path).toEqual(layoutOf(expected));
    const [got, wanted] = [elementsOf(actual), elementsOf(expected)];
    expect(got.length, `the element count of ${path}`).toBe(wanted.length);
    const matches = /float|complex/.test(expected.dtype) ? isClose : Object.is;
    const index = wanted.findIndex((item, i) => !matches(got[i], item));
    if (index >= 0) fail(`element ${index} of ${path}`, got[index], wanted[index]);
  } else if (Array.isArray(expected)) {
    expect(actual.length, `${path}.length`).toBe(expected.length);
    for (const [i, item] of expected.entries()) compareAt(`[${i}]`, actual[i], item);
  } else if (expected instanceof Map) {
    expect(new Set(actual.keys()), `the keys of ${path}`).toEqual(new Set(expected.keys()));
    for (const [key, item] of expected) compareAt(`.get(${inspect(key)})`, actual.get(key), item);
  } else if (kindOf(expected) === 'Object') {
    expect(Object.keys(actual).sort(), `the keys of ${path}`).toEqual(Object.keys(expected).sort());
    for (const [key, item] of Object.entries(expected)) compareAt(`.${key}`, actual[key], item);
  } else if (typeof expected === 'number') {
    if (!isClose(actual, expected)) fail(path, actual, expected);
  } else {
    expect(actual, path).toEqual(expected);
  }
}

/** Awaits a promise, or calls a function, that must fail with a `TorchError`. `message` is, or lists, what it must mention. */
export async function expectError(action, wanted: { code: string; path?: string; message? }) {
  let error: unknown;
  try {
    await (typeof action === 'function' ? action() : action);
  } catch (thrown) {
    error = thrown;
  }
  if (!(error instanceof TorchError))
    return expect.fail(`expected ${wanted.code}, got ${inspect(error ?? 'no error')}`);
  expect(error.code, error.message).toBe(wanted.code);
  if (wanted.path !== undefined) expect(error.path, error.message).toEqual(wanted.path);
  for (const words of [wanted.message ?? []].flat()) expect(error.message).toMatch(words);
  return error;
}

function kindOf(value): string {
  if (value === null || typeof value !== 'object') return value === null ? 'null' : typeof value;
  return value instanceof Tensor ? 'Tensor' : Object.getPrototypeOf(value)?.constructor.name;
}

/** The half-precision dtypes keep raw bits in `data`, so those are decoded. */
function elementsOf(value: Tensor) {
  return value.dtype.endsWith('float16') ? [value.toArray()].flat(Number.POSITIVE_INFINITY) : value.data;
}
