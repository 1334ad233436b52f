import { excerpt } from '../../bridge/kept.js';
import { sameItems } from '../../support/objects.js';
import { spellShape } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import type { Step } from '../../values/schema/paths.js';
import { DTYPE_INFO, type DType } from '../../values/tensor/dtypes.js';
import { sameTensor } from '../../values/tensor/equal.js';
import { HALF } from '../../values/tensor/half.js';
import { KeptTensor } from '../../values/tensor/kept.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { keptIn } from '../../values/tree/kept-in.js';
import { ScriptObject } from '../../values/tree/script-object.js';
import { openResult, places, resultChildren, stepOfKey } from '../../values/tree/walk.js';
import { PlanFault } from './plan-fault.js';

/** The share of a float's size, plus its tensor's typical size, by which rounding may move it. */
export const TOLERANCES = { float32: 1e-4, tf32: 2e-3, float16: 1e-2, bfloat16: 5e-2 };

/** A float that is this many times further off than allowed is no accident of rounding. */
const FAR = 30;
/** A value this large may be a mask, and says nothing of the scale of the rest. */
const MASK_SIZE = 1e4;
const SAMPLED = 512;
const SHORTEST_RANKING = 5;

export function toleranceOf(dtype: DType | undefined): number {
  return dtype === 'float16' || dtype === 'bfloat16' ? TOLERANCES[dtype] : TOLERANCES.float32;
}

/** Like `compare`, for answers that may hold kept tensors. */
export async function compareInFull(
  actual: unknown,
  expected: unknown,
  tolerance: number,
  steps: readonly Step[],
  device: string,
) {
  const difference = compare(actual, expected, tolerance, steps);
  const wanted = keptIn(expected);
  if (wanted.length === 0 || (difference && !difference.near)) return difference;
  // Dicts may list their keys in other orders, so tensors are paired by their places.
  const byPlace = (value: unknown) =>
    [...places(value, resultChildren)].filter(([, each]) => each instanceof KeptTensor);
  const got = new Map(byPlace(actual).map(([place, kept]) => [JSON.stringify(place), kept as KeptTensor]));
  const where = byPlace(expected).map(([place]) => place);
  const pairs = await excerpt(
    where.map((place) => got.get(JSON.stringify(place)) as KeptTensor),
    wanted,
    tolerance,
    device,
  );
  const others = pairs.map(([a, b], index) => compare(a, b, tolerance, [...steps, ...(where[index] as Step[])]));
  return others.find((each) => each && !each.near) ?? difference ?? others.find(Boolean);
}

/**
 * The gravest difference between an answer from a batch and the one expected. A tolerance of 0 asks for equality.
 * Of kept tensors it sees only the layouts.
 */
export function compare(
  actual: unknown,
  expected: unknown,
  tolerance: number,
  steps: readonly Step[] = ['result'],
): PlanFault | undefined {
  const unlike = (kind: 'size' | 'value') =>
    new PlanFault(kind, steps, `is ${describeValue(actual)} in a batch and ${describeValue(expected)} alone`);
  if (Tensor.isTensor(actual) && Tensor.isTensor(expected)) {
    if (actual.dtype !== expected.dtype || !sameItems(actual.shape, expected.shape)) return unlike('size');
    if (actual instanceof KeptTensor || sameTensor(actual, expected)) return undefined;
    const { category } = DTYPE_INFO[actual.dtype];
    if (category === 'integer' || category === 'bool') return compareDiscrete(actual, expected, tolerance, steps);
    const isHalf = actual.dtype === 'float16' || actual.dtype === 'bfloat16';
    const allowed = tolerance && isHalf ? Math.max(tolerance, toleranceOf(actual.dtype)) : tolerance;
    return compareFloats(floatsOf(actual), floatsOf(expected), allowed, steps);
  }
  const [got, wanted] = [actual, expected].map((value) =>
    openResult(ScriptObject.originOf(value) ? { ...(value as ScriptObject) } : value),
  );
  if (got && wanted) {
    const items = new Map(got.entries);
    const sameKeys = items.size === wanted.entries.length && wanted.entries.every(([key]) => items.has(key));
    if (got.holder !== wanted.holder || !sameKeys) return unlike('size');
    let slight: PlanFault | undefined;
    for (const [key, item] of wanted.entries) {
      const difference = compare(items.get(key), item, tolerance, [...steps, stepOfKey(key)]);
      if (difference && !difference.near) return difference;
      slight ??= difference;
    }
    return slight;
  }
  if (Object.is(actual, expected)) return undefined;
  if (Buffer.isBuffer(actual) && Buffer.isBuffer(expected) && actual.equals(expected)) return undefined;
  // Two whole numbers may be ints, which do not round.
  const bothNumbers = typeof actual === 'number' && typeof expected === 'number';
  if (bothNumbers && !(Number.isInteger(actual) && Number.isInteger(expected))) {
    return compareFloats([actual], [expected], tolerance, steps);
  }
  // A label or a count can turn on a near tie.
  return Object.assign(unlike('value'), { near: typeof actual === typeof expected && typeof actual !== 'object' });
}

export function floatsOf({ dtype, data }: Tensor): ArrayLike<number> {
  const isHalf = dtype === 'float16' || dtype === 'bfloat16';
  return isHalf ? Float32Array.from(data as Uint16Array, HALF[dtype].decode) : (data as Float64Array);
}

/** The median size of the values that have one. Unlike the mean, it is not swamped by a mask of -1e9. */
function typicalSize(values: ArrayLike<number>): number | undefined {
  const sizes: number[] = [];
  const stride = Math.ceil(values.length / SAMPLED) | 1;
  for (let index = 0; index < values.length; index += stride) {
    const size = Math.abs(values[index] as number);
    if (size > 0 && size < Infinity) sizes.push(size);
  }
  return sizes.sort((a, b) => a - b)[(sizes.length - 1) >> 1];
}

/**
 * What any of these values may differ by, beside a share of its own size. A sum that lands near zero still carries the
 * rounding error of its large terms, and the tail of a peaked softmax is nothing beside its peak.
 */
export function roundingAllowance(values: ArrayLike<number>, tolerance: number): number {
  const typical = typicalSize(values) ?? 0;
  let peak = 0;
  for (let index = 0; index < values.length; index++) {
    const size = Math.abs(values[index] as number);
    if (size > peak && size < MASK_SIZE) peak = size;
  }
  return tolerance * typical + Math.min(tolerance / 10, Math.max(typical, peak * tolerance) / 100);
}

function compareFloats(
  actual: ArrayLike<number>,
  expected: ArrayLike<number>,
  tolerance: number,
  steps: readonly Step[],
): PlanFault | undefined {
  const floor = roundingAllowance(expected, tolerance);
  let worst = 1;
  let where = -1;
  for (let index = 0; index < expected.length; index++) {
    const got = actual[index] as number;
    const wanted = expected[index] as number;
    if (got === wanted || (Number.isNaN(got) && Number.isNaN(wanted))) continue;
    const ratio = Math.abs(got - wanted) / (tolerance * Math.abs(wanted) + floor);
    const excess = Number.isNaN(ratio) ? Infinity : ratio;
    if (excess > worst) [worst, where] = [excess, index];
  }
  if (where < 0) return undefined;
  const [got, wanted] = [actual[where] as number, expected[where] as number];
  const show = (value: number, digits: number) => Number(value.toPrecision(digits));
  const problem = `differs by ${show(Math.abs(got - wanted), 3)}: ${show(got, 7)} in a batch, ${show(wanted, 7)} alone`;
  return Object.assign(new PlanFault('value', steps, problem), {
    near: worst <= FAR || Math.abs(got - wanted) <= tolerance / 100,
  });
}

function compareDiscrete(
  actual: Tensor,
  expected: Tensor,
  tolerance: number,
  steps: readonly Step[],
): PlanFault | undefined {
  const { length } = expected.data;
  const few = Math.max(2, length / 10);
  let count = 0;
  let first = 0;
  let reordered = tolerance > 0;
  for (let index = 0; index < length; index++) {
    if (actual.data[index] === expected.data[index]) continue;
    if (count++ === 0) first = index;
    reordered &&= count <= few && isReorderedRank(actual, expected, index);
  }
  if (reordered) return undefined;
  const problem =
    `differs in ${count} of ${spellShape(expected.shape)} elements: ` +
    `${actual.data[first]} in a batch, ${expected.data[first]} alone`;
  return Object.assign(new PlanFault('value', steps, problem), { near: count <= few });
}

/** In a ranking of distinct ids, a near tie swaps two neighbours or changes who comes last. */
function isReorderedRank(actual: Tensor, expected: Tensor, index: number): boolean {
  const size = expected.shape.at(-1) ?? 0;
  if (size < SHORTEST_RANKING || expected.shape.length < 2) return false;
  const rank = index % size;
  const row = [...expected.data.subarray(index - rank, index - rank + size)];
  if (new Set(row).size < size) return false;
  const id = actual.data[index] as number | bigint;
  return id === row[rank - 1] || id === row[rank + 1] || (rank === size - 1 && !row.includes(id));
}
