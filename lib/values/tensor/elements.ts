import { TorchError } from '../../support/errors.js';
import { type Complex, DTYPE_INFO, type DType, type TensorData } from './dtypes.js';
import { HALF } from './half.js';

export type Element = number | bigint | boolean | Complex;

export function allocate(dtype: DType, count: number): TensorData {
  const { Data, width } = DTYPE_INFO[dtype];
  try {
    return new Data(count * width);
  } catch (cause) {
    throw new TorchError('ERR_TORCH_OUT_OF_MEMORY', `Node cannot allocate ${count} elements of ${dtype}.`, { cause });
  }
}

/** A function that decodes the element at a flat index. */
export function elementReader(dtype: DType, data: TensorData): (index: number) => Element {
  switch (dtype) {
    case 'float16':
    case 'bfloat16':
      return (index) => HALF[dtype].decode(data[index] as number);
    case 'bool':
      return (index) => data[index] !== 0;
    case 'complex64':
    case 'complex128':
      return (index) => ({ re: data[2 * index] as number, im: data[2 * index + 1] as number });
    default:
      return (index) => data[index] as number | bigint;
  }
}

export type JsonElement = number | boolean | string | { re: number | string; im: number | string };

function numberToJson(value: number): number | string {
  return Number.isFinite(value) ? value : String(value);
}

/** JSON has no spelling for large integers, NaN and the infinities, so they become strings. */
export function elementToJson(element: Element): JsonElement {
  if (typeof element === 'boolean') return element;
  if (typeof element === 'number') return numberToJson(element);
  if (typeof element === 'object') return { re: numberToJson(element.re), im: numberToJson(element.im) };
  return Number.isSafeInteger(Number(element)) ? Number(element) : String(element);
}

/** Undoes `elementToJson`, and leaves every other value alone. */
export function elementFromJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || !('re' in value && 'im' in value)) return numberFromJson(value);
  return { re: numberFromJson(value.re), im: numberFromJson(value.im) };
}

function numberFromJson(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (/^(NaN|-?Infinity)$/.test(value)) return Number(value);
  return /^-?\d{16,20}$/.test(value) ? BigInt(value) : value;
}
