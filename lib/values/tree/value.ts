import { backend } from '../tensor/backend.js';
import type { DType } from '../tensor/dtypes.js';
import { ResidentTensor } from '../tensor/resident.js';
import { Tensor } from '../tensor/tensor.js';
import type { ScriptObject } from './script-object.js';

/** The index of the Union member that a container matched. The addon could not infer it from an empty container. */
interface UnionMember {
  member?: number;
}

export interface ItemList extends UnionMember {
  readonly kind: 'list' | 'tuple';
  readonly items: Value[];
  /** A NamedTuple's fields. */
  readonly names?: readonly string[] | undefined;
}

export interface Dictionary extends UnionMember {
  readonly kind: 'dict';
  readonly keys: Value[];
  readonly items: Value[];
}

export interface Named extends UnionMember {
  readonly kind: 'enum' | 'device';
  readonly name: string;
}

/** A tensor that the inference thread puts together on the device: each part is copied in at its offsets. */
export interface Assembly {
  readonly kind: 'assembly';
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly fill: number;
  /** A part of lower rank gets leading axes of size 1. */
  readonly parts: readonly { readonly tensor: Tensor; readonly offsets: readonly number[] }[];
}

/** A checked argument. Its JS type gives its model type: a number is a float, a bigint an int, a Uint8Array a str. */
export type Value =
  | null
  | boolean
  | number
  | bigint
  | string
  | Uint8Array
  | Tensor
  | ItemList
  | Dictionary
  | Named
  | Assembly
  | { readonly kind: 'complex'; readonly re: number; readonly im: number }
  | { readonly kind: 'object'; readonly object: ScriptObject }
  | { readonly kind: 'default' };

/**
 * Copies a checked value's tensors out of the caller's buffers, for a call that must wait. A tensor in native memory
 * gets a new reference instead, which is added to `held`. Dispose of the tensors in `held` when the call is over.
 */
export function snapshot(value: Value, held: Tensor[]): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof ResidentTensor) {
    held.push(value.retain());
    return value;
  }
  if (Tensor.isTensor(value)) {
    const handle = Tensor.handleOf(value);
    if (!handle) return new Tensor(value.dtype, value.shape.slice(), value.data.slice());
    const shared = new Tensor(value.dtype, value.shape.slice(), undefined, value.device, backend.share(handle));
    held.push(shared);
    return shared;
  }
  if (!('items' in value)) return value;
  const items = value.items.map((item) => snapshot(item, held));
  return value.kind === 'dict'
    ? { ...value, items, keys: value.keys.map((key) => snapshot(key, held)) }
    : { ...value, items };
}
