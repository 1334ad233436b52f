import type { Complex } from './dtypes.js';

// The types in which the generated declarations of operators are written.

export type Int = number | bigint;
export type Scalar = number | bigint | boolean | Complex;
export type TypedArray = ArrayBufferView & ArrayLike<number | bigint>;
export type Rows = TypedArray | readonly (Scalar | Rows)[];
