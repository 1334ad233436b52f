import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { sameTensor } from '../../values/tensor/equal.js';
import { HALF } from '../../values/tensor/half.js';
import { KeptTensor } from '../../values/tensor/kept.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import {
  argumentChildren,
  type Dense,
  isContainer,
  isDense,
  isOnHost,
  places,
  rebuild,
  someValue,
  sourceOf,
} from '../../values/tree/walk.js';
import { floatsOf } from '../merge/compare.js';
import type { DissectedRequest, Part } from '../merge/layout.js';
import { withParts } from '../merge/merge.js';

// Real requests are often too alike to show that a model mixes them, so checks also use made-up ones.

/** A leaf with other data, or undefined to leave it alone. */
export type Change = (value: Value) => Value | undefined;

function scale(factor: number, dropsSigns: boolean): Change {
  const change = (value: number) => (dropsSigns ? Math.abs(value) : value) * factor;
  return (value) => {
    if (typeof value === 'number') return change(value || 1);
    if (!Tensor.isTensor(value)) return undefined;
    const { dtype, shape } = value;
    if (DTYPE_INFO[dtype].category !== 'float' && DTYPE_INFO[dtype].category !== 'complex') return undefined;
    if (value instanceof KeptTensor) return value.derive({ kind: 'scale', factor, dropsSigns });
    const floats = floatsOf(value) as Float64Array;
    // Scaling would leave a tensor of zeros as it is, so that is filled instead.
    const blank = floats.every((each) => each === 0);
    const changed = floats.map((each, index) => change(blank ? 1 / (1 + (index % 7)) : each));
    const isHalf = dtype === 'float16' || dtype === 'bfloat16';
    return new Tensor(dtype, shape, isHalf ? Uint16Array.from(changed, HALF[dtype].encode) : changed);
  };
}

/** Dropping the signs also shows a result whose size depends on them. */
export const scaleUp = (factor: number) => scale(factor, true);
export const scaleDown = scale(1 / 1024, false);
export const negate = scale(-1, false);

function changeIntegers(kind: 'halve' | 'zero', change: (value: number) => number): Change {
  return (value) => {
    if (typeof value === 'string') return `${value} ${value || 'a'}`;
    if (typeof value === 'boolean') return !value;
    if (typeof value === 'bigint') return BigInt(change(Number(value)));
    if (!Tensor.isTensor(value) || !['integer', 'bool'].includes(DTYPE_INFO[value.dtype].category)) return undefined;
    // All true is no ordinary request where true marks padding.
    if (value.dtype === 'bool' && change(0) === 1) return undefined;
    if (value instanceof KeptTensor) return value.derive({ kind });
    const changeOne = (each: number | bigint) =>
      typeof each === 'bigint' ? BigInt(change(Number(each))) : change(each);
    return new Tensor(value.dtype, value.shape, (value.data as Float64Array).map(changeOne as typeof change));
  };
}

/** Integers are often indices or lengths, and one out of range can take a GPU down. So they never grow past 1. */
export const halve = changeIntegers('halve', (value) => Math.max(Math.ceil(value / 2), 1));
export const zero = changeIntegers('zero', () => 0);

function changeParts(request: DissectedRequest, change: Change): DissectedRequest {
  const parts = request.parts.map((part, slot) =>
    request.layout.slots[slot]?.role === 'offsets' ? part : (rebuild(part, change) as Part),
  );
  return { ...request, parts, root: withParts(request, parts) };
}

/** A request like this one with other data. Undefined where the change leaves it as it is. */
export function neighbourOf(request: DissectedRequest, change: Change): DissectedRequest | undefined {
  let differs = false;
  const neighbour = changeParts(request, (value) => {
    const changed = change(value);
    if (changed === undefined) return undefined;
    differs ||= Tensor.isTensor(value) ? !sameTensor(value, changed as Tensor) : value !== changed;
    return changed;
  });
  return differs ? neighbour : undefined;
}

/**
 * Slots of unlike counts without offsets suggest that some integers are lengths. Changing those would make a bad
 * request.
 */
export function mayHoldLengths({ layout }: DissectedRequest): boolean {
  return layout.measurable.length > 1 + layout.valuesOf.size;
}

/** A kept tensor needs no reading: it is changed and compared where it lies. */
function needsFetching(value: Value): value is Dense {
  return isDense(value) && !isOnHost(value) && !(value instanceof KeptTensor);
}

export function isReadable({ parts }: DissectedRequest): boolean {
  return !parts.some((part) => someValue(part, needsFetching));
}

/** For two readable requests of the same sizes. They differ in data only if their offsets agree. */
export function differInData(a: DissectedRequest, b: DissectedRequest): boolean {
  const same = (x: Value, y: Value): boolean => {
    if (isContainer(x) && isContainer(y)) return x.items.every((item, index) => same(item, y.items[index] ?? null));
    return Tensor.isTensor(x) && Tensor.isTensor(y) ? sameTensor(x, y) : x === y;
  };
  const changed = a.layout.slots.filter((_, slot) => !same(a.parts[slot] as Part, b.parts[slot] as Part));
  return changed.length > 0 && changed.every(({ role }) => role !== 'offsets');
}

/** The same request with the tensors of its slots readable. */
export async function bringToHost(request: DissectedRequest): Promise<DissectedRequest> {
  const copies = new Map<Value, Tensor>();
  for (const part of request.parts) {
    for (const [, value] of places<Value>(part, argumentChildren)) {
      if (!needsFetching(value)) continue;
      const { data } = await sourceOf(value).to({ device: 'cpu' });
      copies.set(value, new Tensor(value.dtype, value.shape, data));
    }
  }
  return copies.size > 0 ? changeParts(request, (value) => copies.get(value)) : request;
}

/** Together these put every key in another position, and reverse the order of every pair of keys. */
export const REORDERINGS = [
  <T>(items: readonly T[]) => items.toReversed(),
  <T>(items: readonly T[]) => [...items.slice(1), ...items.slice(0, 1)],
];

/** A request's arguments with the keys of its dicts in another order. Items of lists are never reordered by merging. */
export function reorder({ root, parts }: DissectedRequest, reordering: (typeof REORDERINGS)[number]): ItemList {
  const change: Change = (value) => {
    if (parts.includes(value as Part)) return value;
    if (!isContainer(value) || value.kind !== 'dict') return undefined;
    return {
      ...value,
      keys: reordering(value.keys),
      items: reordering(value.items.map((item) => rebuild(item, change))),
    };
  };
  return rebuild(root, change) as ItemList;
}
