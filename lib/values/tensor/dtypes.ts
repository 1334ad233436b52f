/** The order must match the addon's table, because a dtype is passed to the addon as its index. */
export const DTYPES = [
  'float32',
  'float64',
  'float16',
  'bfloat16',
  'int8',
  'int16',
  'int32',
  'int64',
  'uint8',
  'uint16',
  'uint32',
  'uint64',
  'bool',
  'complex64',
  'complex128',
] as const;

export type DType = (typeof DTYPES)[number];

export type TensorData =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

export interface Complex {
  re: number;
  im: number;
}

export interface DataConstructor {
  new (length: number): TensorData;
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): TensorData;
  readonly BYTES_PER_ELEMENT: number;
}

export interface DTypeInfo {
  readonly name: DType;
  readonly code: number;
  readonly category: 'float' | 'integer' | 'bool' | 'complex';
  readonly Data: DataConstructor;
  /** Entries of the typed array that one element takes. */
  readonly width: 1 | 2;
}

function describe(name: DType, category: DTypeInfo['category'], Data: DataConstructor): DTypeInfo {
  return { name, code: DTYPES.indexOf(name), category, Data, width: category === 'complex' ? 2 : 1 };
}

export const DTYPE_INFO: Readonly<Record<DType, DTypeInfo>> = {
  float32: describe('float32', 'float', Float32Array),
  float64: describe('float64', 'float', Float64Array),
  float16: describe('float16', 'float', Uint16Array),
  bfloat16: describe('bfloat16', 'float', Uint16Array),
  int8: describe('int8', 'integer', Int8Array),
  int16: describe('int16', 'integer', Int16Array),
  int32: describe('int32', 'integer', Int32Array),
  int64: describe('int64', 'integer', BigInt64Array),
  uint8: describe('uint8', 'integer', Uint8Array),
  uint16: describe('uint16', 'integer', Uint16Array),
  uint32: describe('uint32', 'integer', Uint32Array),
  uint64: describe('uint64', 'integer', BigUint64Array),
  bool: describe('bool', 'bool', Uint8Array),
  complex64: describe('complex64', 'complex', Float32Array),
  complex128: describe('complex128', 'complex', Float64Array),
};

export function isDType(value: unknown): value is DType {
  return typeof value === 'string' && Object.hasOwn(DTYPE_INFO, value);
}

const DTYPE_OF_ARRAY = new Map<unknown, DType>([
  ['Float32Array', 'float32'],
  ['Float64Array', 'float64'],
  ['Float16Array', 'float16'],
  ['Int8Array', 'int8'],
  ['Int16Array', 'int16'],
  ['Int32Array', 'int32'],
  ['BigInt64Array', 'int64'],
  ['Uint8Array', 'uint8'],
  ['Uint8ClampedArray', 'uint8'],
  ['Uint16Array', 'uint16'],
  ['Uint32Array', 'uint32'],
  ['BigUint64Array', 'uint64'],
]);

// Unlike instanceof, this getter recognises arrays of other realms and cannot be fooled by a prototype.
const arrayName = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Int8Array.prototype), Symbol.toStringTag)
  ?.get as (this: unknown) => string | undefined;

/** The dtype of a typed array's own elements, or undefined for any other value. */
export function dtypeOfArray(value: unknown): DType | undefined {
  return DTYPE_OF_ARRAY.get(arrayName.call(value));
}

export function isTypedArray(value: unknown): value is TensorData {
  return arrayName.call(value) !== undefined;
}

export function elementCount(shape: readonly number[]): number {
  let count = 1;
  for (let axis = 0; axis < shape.length; axis++) {
    const size = shape[axis] as number;
    if (size === 0) return 0;
    count *= size;
  }
  return count;
}

/** PyTorch's own number for each dtype, which is what a `torch.dtype` is inside a model. */
export const TORCH_DTYPE_NUMBERS: Readonly<Record<DType, number>> = {
  uint8: 0,
  int8: 1,
  int16: 2,
  int32: 3,
  int64: 4,
  float16: 5,
  float32: 6,
  float64: 7,
  complex64: 9,
  complex128: 10,
  bool: 11,
  bfloat16: 15,
  uint16: 27,
  uint32: 28,
  uint64: 29,
};
