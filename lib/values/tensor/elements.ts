import { TorchError } from '../../support/errors.js';
import { Mismatch } from '../input/mismatch.js';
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

export type ElementWriter = (index: number, value: unknown) => void;

/** A function that stores a value at a flat index. Floats round; integers throw a Mismatch for what they cannot hold. */
export function elementWriter(dtype: DType, data: TensorData): ElementWriter {
  const numbers = data as Float64Array;
  if (dtype === 'float16' || dtype === 'bfloat16') {
    return (index, value) => {
      numbers[index] = HALF[dtype].encode(toNumber(value, dtype));
    };
  }
  if (dtype === 'int64' || dtype === 'uint64') {
    return (index, value) => {
      const whole = typeof value === 'bigint' ? value : toBigInt(value, dtype);
      (data as BigInt64Array)[index] = whole;
      if (data[index] !== whole) throw cannotHold(dtype, value);
    };
  }
  switch (DTYPE_INFO[dtype].category) {
    case 'float':
      return (index, value) => {
        numbers[index] = toNumber(value, dtype);
      };
    case 'complex':
      return (index, value) => {
        const { re, im } = asComplex(value) ?? { re: toNumber(value, dtype), im: 0 };
        numbers[2 * index] = re;
        numbers[2 * index + 1] = im;
      };
    default:
      return (index, value) => {
        const number = toNumber(value, dtype);
        numbers[index] = number;
        if (numbers[index] !== number || (dtype === 'bool' && number > 1)) throw cannotHold(dtype, value);
      };
  }
}

export function asComplex(value: unknown): Complex | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const { re, im } = value as Partial<Complex>;
  return typeof re === 'number' && typeof im === 'number' ? { re, im } : undefined;
}

function toNumber(value: unknown, dtype: DType): number {
  if (typeof value === 'number') return value;
  if (typeof value === 'bigint' || typeof value === 'boolean') return Number(value);
  const fix = typeof value === 'string' ? 'A Tensor cannot hold text: tokenize or hash it first.' : undefined;
  throw Mismatch.expected(`a number for a Tensor of ${dtype}`, value, fix);
}

function toBigInt(value: unknown, dtype: DType): bigint {
  const number = toNumber(value, dtype);
  if (Number.isSafeInteger(number)) return BigInt(number);
  throw cannotHold(dtype, value, Number.isInteger(number) ? 'Beyond 2^53, pass a bigint.' : undefined);
}

function cannotHold(dtype: DType, value: unknown, fix?: string): Mismatch {
  return Mismatch.expected(`a value that ${dtype} can hold`, value, fix);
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
