import { type Complex, DTYPE_INFO, type DType, type TensorData } from '../tensor/dtypes.js';
import { HALF } from '../tensor/half.js';
import { Mismatch } from './mismatch.js';

export type ElementWriter = (index: number, value: unknown) => void;

/** Returns a function that stores a value at a flat index. Floats round. An integer that does not fit throws. */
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
