import type { Complex, DType } from './dtypes.js';

// The types by which a tensor's dtype narrows its `data` and its elements.

interface DataByDType {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  complex64: Float32Array;
  complex128: Float64Array;
}

/**
 * A dtype that the compiler inferred, as opposed to one that the user wrote. It narrows as `D` does, but every dtype is
 * assignable to it, so that a variable initialised with `tensor([1])` can be given any tensor later.
 */
export type Inferred<D extends DType> = DType & { readonly [Name in D]?: Name };

/**
 * The entry of `Table` for a dtype, written or inferred. It uses only conditional types on `D`, because `Table[D]`
 * would make `Tensor` invariant in `D`.
 */
type Lookup<D, Table extends Record<DType, unknown>> = D extends { readonly [Name in DType]?: Name }
  ? {
      [Name in DType]: D extends { readonly [Only in Name]?: infer Mark }
        ? Mark extends Name
          ? Table[Name]
          : never
        : never;
    }[DType]
  : { [Name in DType]: D extends Name ? Table[Name] : never }[DType];

export type DataOf<D extends DType> = Lookup<D, DataByDType>;

type ElementByDType = {
  [Name in DType]: Name extends 'int64' | 'uint64'
    ? bigint
    : Name extends 'bool'
      ? boolean
      : Name extends `complex${string}`
        ? Complex
        : number;
};

export type ElementOf<D extends DType> = Lookup<D, ElementByDType>;

/** The dtype that `tensor()` gives this data when none is named. */
export type DTypeOfSource<Source> = Source extends readonly (infer Item)[]
  ? readonly Item[] extends Item
    ? DType
    : [Item] extends [never]
      ? 'float32'
      : DTypeOfSource<Item>
  : Source extends number | Float32Array
    ? 'float32'
    : Source extends bigint | BigInt64Array
      ? 'int64'
      : Source extends boolean
        ? 'bool'
        : Source extends Float64Array
          ? 'float64'
          : Source extends Int8Array
            ? 'int8'
            : Source extends Int16Array
              ? 'int16'
              : Source extends Int32Array
                ? 'int32'
                : Source extends Uint8Array | Uint8ClampedArray
                  ? 'uint8'
                  : Source extends Uint16Array
                    ? 'uint16'
                    : Source extends Uint32Array
                      ? 'uint32'
                      : Source extends BigUint64Array
                        ? 'uint64'
                        : DType;
