import { sameItems } from '../../support/objects.js';
import { formatShape } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import type { Step } from '../../values/schema/paths.js';
import { DTYPE_INFO, type DType } from '../../values/tensor/dtypes.js';
import { sameTensor } from '../../values/tensor/equal.js';
import { HALF } from '../../values/tensor/half.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { ScriptObject } from '../../values/tree/script-object.js';
import type { Value } from '../../values/tree/value.js';
import { isDense, openResult, someValue, stepOfKey } from '../../values/tree/walk.js';
import type { CheckingTarget } from '../settings/target.js';
import { JoinFault } from './fault.js';

/** The rounding error allowed, relative to a float's magnitude plus the typical magnitude in its tensor. */
const TOLERANCES = { float32: 1e-4, tf32: 2e-3, float16: 1e-2, bfloat16: 5e-2 };

/** A difference of more than this many times the tolerance cannot be put down to rounding. */
const ROUNDING_MARGIN = 30;
/** A value this large may be a mask, and says nothing about the scale of the other values. */
const MASK_SIZE = 1e4;
const SAMPLED = 512;

/** How far rounding may move an answer, by the least precise dtype that the model or the request has. */
export function toleranceFor({ dtype, device, quantized }: CheckingTarget, request: Value): number {
  // In int8, a difference in the last bit can move a value to the next of the 256 levels.
  if (quantized) return TOLERANCES.bfloat16;
  const brings = (half: DType) => someValue(request, (value) => isDense(value) && value.dtype === half);
  const coarsest = (['bfloat16', 'float16'] as const).find((half) => dtype === half || brings(half));
  // On CUDA, PyTorch runs float32 convolutions in TF32.
  return TOLERANCES[coarsest ?? (device.startsWith('cuda') ? 'tf32' : 'float32')];
}

/** The most serious difference between a joined answer and the expected one. A tolerance of 0 demands equality. */
export function compare(
  actual: unknown,
  expected: unknown,
  tolerance: number,
  steps: readonly Step[] = ['result'],
): JoinFault | undefined {
  const unlike = (isTransient = false) =>
    new JoinFault(steps, `is ${describeValue(actual)} in a batch and ${describeValue(expected)} alone`, isTransient);
  if (Tensor.isTensor(actual) && Tensor.isTensor(expected)) {
    if (actual.dtype !== expected.dtype || !sameItems(actual.shape, expected.shape)) return unlike();
    if (sameTensor(actual, expected)) return undefined;
    const { category } = DTYPE_INFO[actual.dtype];
    if (category === 'integer' || category === 'bool') return compareDiscrete(actual, expected, steps);
    const isHalf = actual.dtype === 'float16' || actual.dtype === 'bfloat16';
    const allowed = tolerance && isHalf ? Math.max(tolerance, TOLERANCES[actual.dtype as 'float16']) : tolerance;
    return compareFloats(floatsOf(actual), floatsOf(expected), allowed, steps);
  }
  const [got, wanted] = [actual, expected].map((value) =>
    openResult(ScriptObject.originOf(value) ? { ...(value as ScriptObject) } : value),
  );
  if (got && wanted) {
    const items = new Map(got.entries);
    const sameKeys = items.size === wanted.entries.length && wanted.entries.every(([key]) => items.has(key));
    if (got.holder !== wanted.holder || !sameKeys) return unlike();
    let slight: JoinFault | undefined;
    for (const [key, item] of wanted.entries) {
      const difference = compare(items.get(key), item, tolerance, [...steps, stepOfKey(key)]);
      if (difference && !difference.isTransient) return difference;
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
  // A near tie can change a label or a count, so such a difference is transient.
  return unlike(typeof actual === typeof expected && typeof actual !== 'object');
}

function floatsOf({ dtype, data }: Tensor): ArrayLike<number> {
  const isHalf = dtype === 'float16' || dtype === 'bfloat16';
  return isHalf ? Float32Array.from(data as Uint16Array, HALF[dtype].decode) : (data as Float64Array);
}

/** The median magnitude of the finite, nonzero values. Unlike the mean, it is not swamped by a mask of -1e9. */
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
 * The absolute tolerance for these values, which is added to the relative one. A sum that lands near zero still has the
 * rounding error of its large terms, and the tail of a peaked softmax is negligible beside its peak.
 */
function roundingAllowance(values: ArrayLike<number>, tolerance: number): number {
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
): JoinFault | undefined {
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
  return new JoinFault(steps, problem, worst <= ROUNDING_MARGIN || Math.abs(got - wanted) <= tolerance / 100);
}

function compareDiscrete(actual: Tensor, expected: Tensor, steps: readonly Step[]): JoinFault {
  const { length } = expected.data;
  let count = 0;
  let first = 0;
  for (let index = 0; index < length; index++) {
    if (actual.data[index] !== expected.data[index] && count++ === 0) first = index;
  }
  // A near tie can swap a few ids of a ranking, or change a label.
  const few = Math.max(2, length / 10);
  const problem =
    `differs in ${count} of ${formatShape(expected.shape)} elements: ` +
    `${actual.data[first]} in a batch, ${expected.data[first]} alone`;
  return new JoinFault(steps, problem, count <= few);
}
