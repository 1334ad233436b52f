import { MAX_DEPTH } from '../../support/limits.js';
import { formatShape, plural } from '../../support/text.js';
import {
  type Complex,
  DTYPE_INFO,
  DTYPES,
  type DType,
  dtypeOfArray,
  elementCount,
  isDType,
  isTypedArray,
  type TensorData,
} from '../tensor/dtypes.js';
import { allocate, elementReader } from '../tensor/elements.js';
import type { DTypeOfSource, Inferred } from '../tensor/narrowing.js';
import { Tensor } from '../tensor/tensor.js';
import { argumentError, describeValue, Mismatch } from './mismatch.js';
import { fromNested } from './nested-arrays.js';
import { elementWriter } from './write-elements.js';

/** Numbers in any nesting. The strings that `toJSON()` writes, such as "NaN", need a stated dtype. */
export type TensorSource =
  | number
  | bigint
  | boolean
  | string
  | Complex
  | (ArrayBufferView & ArrayLike<number | bigint>)
  | readonly TensorSource[];

/** Copies a typed array, an array (nested, or flat with a shape) or a scalar into a new tensor. */
export function tensor<D extends DType>(
  data: TensorSource,
  shape: readonly number[] | undefined,
  dtype: D,
): Tensor<Inferred<D>>;
export function tensor<Source extends TensorSource>(
  data: Source,
  shape?: readonly number[],
  dtype?: undefined,
): Tensor<Inferred<DTypeOfSource<Source>>>;
export function tensor(data: TensorSource, shape?: readonly number[], dtype?: DType): Tensor;
export function tensor(data: TensorSource, shape?: readonly number[], dtype?: DType): Tensor {
  if (dtype !== undefined && !isDType(dtype)) throw argumentError('dtype', `one of ${DTYPES.join(', ')}`, dtype);
  let place = 'shape';
  try {
    const sizes = shape === undefined || shape === null ? undefined : readShape(shape);
    place = 'data';
    return buildTensor(data, sizes, dtype, true);
  } catch (thrown) {
    throw Mismatch.at(thrown, place).toError();
  }
}

function readShape(shape: unknown): number[] {
  if (!Array.isArray(shape) || shape.length > MAX_DEPTH) {
    throw Mismatch.expected(`an array of up to ${MAX_DEPTH} sizes`, shape);
  }
  const sizes: number[] = [];
  let extent = 1;
  for (let axis = 0, rank = shape.length; axis < rank; axis++) {
    const given: unknown = shape[axis];
    const size = typeof given === 'bigint' ? Number(given) : (given as number);
    if (!Number.isSafeInteger(size) || size < 0) {
      throw Mismatch.at(Mismatch.expected('a whole number of 0 or more', given), axis);
    }
    // Adding 0 turns -0 into 0.
    sizes.push(size + 0);
    extent *= size || 1;
  }
  if (extent > Number.MAX_SAFE_INTEGER) throw new Mismatch(`${formatShape(sizes)} is too large for a tensor.`);
  return sizes;
}

/** Without `copy`, a typed array that needs no conversion is only wrapped. */
export function buildTensor(
  data: unknown,
  shape: number[] | undefined,
  dtype: DType | undefined,
  copy: boolean,
): Tensor {
  const own = dtypeOfArray(data);
  if (own === undefined) {
    const nested = fromNested(data, dtype, true);
    if (shape === undefined) return nested;
    const nestingAgrees = nested.shape.length < 2 || String(nested.shape) === String(shape);
    if (!nestingAgrees) {
      throw new Mismatch(`its nesting is ${formatShape(nested.shape)}, and the shape is ${formatShape(shape)}.`);
    }
    return shaped(nested.dtype, shape, nested.data);
  }
  const target = dtype ?? own;
  const source = viewOf(data as TensorData, own);
  if (!holdsRaw(own, target)) return shaped(target, shape, convert(source, own, target));
  if (!copy) return shaped(target, shape, source);
  const copied = allocate(own, source.length);
  copied.set(source as never);
  return shaped(target, shape, copied);
}

/** Whether a typed array of `own` elements is the storage of `dtype`, as a Uint16Array is for float16. */
export function holdsRaw(own: DType, dtype: DType): boolean {
  return own === dtype || (own !== 'float16' && dtype !== 'uint16' && DTYPE_INFO[own].Data === DTYPE_INFO[dtype].Data);
}

/** Views the same memory as the dtype's own array class. Subclasses differ: a Buffer's `slice` does not copy. */
function viewOf(data: TensorData, dtype: DType): TensorData {
  if (data.length === 0) assertAttached(data);
  const { Data } = DTYPE_INFO[dtype];
  return data.constructor === Data ? data : new Data(data.buffer, data.byteOffset, data.length);
}

/** An array whose buffer was transferred has length 0, and would be mistaken for an input with no rows. */
export function assertAttached(data: TensorData): void {
  try {
    data.at(0);
  } catch {
    throw new Mismatch(`${describeValue(data)} has lost its memory: its buffer was transferred or shrunk.`, {});
  }
}

function convert(source: TensorData, from: DType, to: DType): TensorData {
  const data = allocate(to, source.length);
  const read = elementReader(from, source);
  const write = elementWriter(to, data);
  let index = 0;
  try {
    for (; index < source.length; index++) write(index, read(index));
  } catch (thrown) {
    throw Mismatch.at(thrown, index);
  }
  return data;
}

function shaped(dtype: DType, shape: number[] | undefined, data: TensorData): Tensor {
  const count = data.length / DTYPE_INFO[dtype].width;
  const sizes = shape ?? [Math.ceil(count)];
  if (elementCount(sizes) === count) return new Tensor(dtype, sizes, data);
  throw new Mismatch(`the shape ${formatShape(sizes)} takes ${plural(elementCount(sizes), 'element')}, got ${count}.`);
}

/** Reads the tensors of onnxruntime and transformers.js, and ours after `toJSON()` or `structuredClone`. */
export function fromTensorLike(value: object): Tensor | undefined {
  const { dims, type, shape, dtype } = value as Record<string, unknown>;
  const [sizes, name] = Array.isArray(dims) ? [dims, type] : [shape, dtype];
  if (!Array.isArray(sizes) || typeof name !== 'string') return undefined;
  if (!isDType(name)) throw Mismatch.expected(`a tensor of ${DTYPES.join(', ')}`, name);
  const { data } = value as { data?: unknown };
  if (!isTypedArray(data) && !Array.isArray(data)) throw Mismatch.at(Mismatch.expected('an array', data), 'data');
  return buildTensor(data, readShape(sizes), name, false);
}
