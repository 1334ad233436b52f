import { MAX_DEPTH } from '../../support/limits.js';
import { plural } from '../../support/text.js';
import { type DType, dtypeOfArray, elementCount, isTypedArray } from '../tensor/dtypes.js';
import { allocate } from '../tensor/elements.js';
import { elementFromJson } from '../tensor/json.js';
import { Tensor } from '../tensor/tensor.js';
import { CheckContext } from './check-context.js';
import { Mismatch } from './mismatch.js';
import { asComplex, type ElementWriter, elementWriter } from './write-elements.js';

/** Thrown when a bigint follows numbers, to restart the conversion as int64. */
class HasBigInt extends Mismatch {}

function isRow(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || isTypedArray(value);
}

/** Builds a tensor from nested arrays or a scalar. With a dtype, `allowsStrings` accepts what `toJSON()` writes. */
export function fromNested(
  source: unknown,
  stated: DType | undefined,
  allowsStrings: boolean,
  context = new CheckContext(undefined, false),
): Tensor {
  const shape: number[] = [];
  let first = source;
  let rowDType: DType | undefined;
  while (isRow(first)) {
    if (shape.push(first.length) > MAX_DEPTH) throw Mismatch.tooDeep();
    rowDType = dtypeOfArray(first);
    first = first[0];
  }
  context.countPlainElements(elementCount(shape.filter((size) => size > 0)));

  const known = stated ?? rowDType;
  const dtype = known ?? defaultDType(first);
  const data = allocate(dtype, elementCount(shape));
  const store = elementWriter(dtype, data);
  let write = store;
  if (known === undefined) write = guardDefault(dtype, store);
  else if (allowsStrings)
    write = (index, value) => store(index, typeof value === 'number' ? value : elementFromJson(value));
  try {
    fill(source, shape, 0, 0, write);
  } catch (thrown) {
    if (thrown instanceof HasBigInt) return fromNested(source, 'int64', false);
    throw thrown;
  }
  return new Tensor(dtype, shape, data);
}

function defaultDType(first: unknown): DType {
  if (typeof first === 'bigint') return 'int64';
  if (typeof first === 'boolean') return 'bool';
  return asComplex(first) ? 'complex64' : 'float32';
}

/** Refuses values that an inferred dtype would change silently, such as a large id in float32. */
function guardDefault(dtype: DType, store: ElementWriter): ElementWriter {
  return (index, value) => {
    if (dtype === 'float32' && typeof value === 'bigint') throw new HasBigInt('');
    if (dtype === 'float32' && Number.isInteger(value) && Math.fround(value as number) !== value) {
      throw new Mismatch(
        `float32, the default for numbers, would change ${value} to ${Math.fround(value as number)}. ` +
          "If it is an id, pass a bigint or state the dtype 'int64'; to round it, state 'float32'.",
      );
    }
    if ((dtype === 'bool') !== (typeof value === 'boolean')) {
      throw Mismatch.expected(`a ${dtype === 'bool' ? 'boolean' : 'number'}, like the first element`, value);
    }
    store(index, value);
  };
}

/** Returns the flat index after the last element written. */
function fill(source: unknown, shape: readonly number[], axis: number, start: number, write: ElementWriter): number {
  const size = shape[axis];
  if (size === undefined) {
    write(start, source);
    return start + 1;
  }
  if (!isRow(source) || source.length !== size) {
    throw Mismatch.expected(`an array of ${plural(size, 'item')}, like the first row`, source, 'Pad ragged rows.');
  }
  let next = start;
  let index = 0;
  try {
    if (axis + 1 === shape.length) for (; index < size; index++) write(next++, source[index]);
    else for (; index < size; index++) next = fill(source[index], shape, axis + 1, next, write);
  } catch (thrown) {
    throw Mismatch.at(thrown, index);
  }
  return next;
}
