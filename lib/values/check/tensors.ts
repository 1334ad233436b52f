import { formatShape } from '../../support/text.js';
import type { CheckContext } from '../input/check-context.js';
import { buildTensor, fromTensorLike, holdsRaw } from '../input/create-tensor.js';
import { Mismatch } from '../input/mismatch.js';
import { fromNested } from '../input/nested-arrays.js';
import type { Facts, FactsAt } from '../input/tensor-facts.js';
import { type DType, dtypeOfArray } from '../tensor/dtypes.js';
import { Tensor } from '../tensor/tensor.js';

const NOTHING: readonly Facts[] = [];

export function checkTensor(value: unknown, known: FactsAt, context: CheckContext): Tensor {
  const { sample } = context;
  let plainDType: DType | undefined;
  let dtype: DType | undefined;
  let shape: readonly number[] | undefined;
  for (const each of known?.values ?? NOTHING) {
    plainDType = each.dtype ?? plainDType;
    if (each.example) continue;
    dtype = each.dtype ?? dtype;
    shape = each.shape ?? shape;
  }

  let tensor = toTensor(value, plainDType, dtype, context);
  if (dtype !== undefined && tensor.dtype !== dtype) {
    throw Mismatch.expected(`a Tensor of ${dtype}`, value, `Build it with tensor(data, shape, '${dtype}').`);
  }
  if (shape === undefined) return tensor;
  if (Array.isArray(value) && tensor.shape.at(-1) === 0)
    tensor = completeEmpty(tensor, sample ? shape.slice(1) : shape);
  // A sample lacks its batch axis, which may be any axis. An argument that all samples share has its full shape.
  const fits =
    hasShape(tensor, shape) || (sample && shape.some((_, axis) => hasShape(tensor, shape.toSpliced(axis, 1))));
  if (fits) return tensor;
  const expected = `a Tensor of shape ${formatShape(sample ? shape.slice(1) : shape)}`;
  throw Mismatch.expected(shape.includes(-1) ? `${expected} (-1 is any size)` : expected, tensor);
}

function toTensor(
  value: unknown,
  plainDType: DType | undefined,
  declared: DType | undefined,
  context: CheckContext,
): Tensor {
  if (Tensor.isTensor(value)) {
    Tensor.handleOf(value);
    return value;
  }
  const own = dtypeOfArray(value);
  if (own) return buildTensor(value, undefined, declared && holdsRaw(own, declared) ? declared : own, false);

  const scalar = typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean';
  if (Array.isArray(value) || (scalar && context.sample)) return fromNested(value, plainDType, false, context);
  const foreign = typeof value === 'object' && value !== null ? fromTensorLike(value) : undefined;
  if (foreign) return foreign;

  let fix: string | undefined;
  if (scalar) fix = 'Wrap it in tensor(). TorchScript takes a parameter with no annotation for a Tensor.';
  if (typeof value === 'string') fix = 'A Tensor cannot hold text: tokenize or hash it first.';
  throw Mismatch.expected('Tensor', value, fix);
}

/** Nested arrays cannot express the sizes after an empty axis, so take those sizes from the declared shape. */
function completeEmpty(tensor: Tensor, shape: readonly number[]): Tensor {
  const hidden = shape.slice(tensor.shape.length).map((size) => Math.max(size, 0));
  return new Tensor(tensor.dtype, [...tensor.shape, ...hidden], tensor.data);
}

function hasShape(tensor: Tensor, shape: readonly number[]): boolean {
  return tensor.shape.length === shape.length && shape.every((size, axis) => size < 0 || size === tensor.shape[axis]);
}
