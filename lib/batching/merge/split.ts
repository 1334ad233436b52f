import { describeValue } from '../../values/input/mismatch.js';
import type { Step } from '../../values/schema/paths.js';
import { type DType, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { KeptTensor } from '../../values/tensor/kept.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import { closeResult, type Dense, type Holder, openResult, valueAt } from '../../values/tree/walk.js';
import { copyBlock } from './blocks.js';
import { compare } from './compare.js';
import { type DissectedRequest, lengthIn, rowsOf, sumOf } from './layout.js';
import type { Merged } from './merge.js';
import { PlanFault } from './plan-fault.js';

/** A caller's share of a result is `factor` times its count in a slot. */
export interface Measure {
  readonly slot: number;
  readonly factor: number;
}

interface Place {
  readonly steps: readonly Step[];
}

export interface ListSplit extends Place {
  readonly kind: 'list';
  /** Every measure that fits what was seen. A request for which they give unlike shares cannot be split by them. */
  readonly measures: readonly Measure[];
}

export interface TensorSplit extends Omit<ListSplit, 'kind'> {
  readonly kind: 'tensor';
  readonly dtype: DType;
  readonly axis: number;
  /** The model drops the batch axis when it has one row, as squeeze() does, so a share of one row must lose it too. */
  readonly squeezes: boolean;
  readonly trims: readonly { readonly axis: number; readonly slot: number }[];
  /**
   * What each axis may be: the size that was seen, or any of the arguments' sizes that was equal to it then. Null
   * allows any.
   */
  readonly sizes: readonly ({ readonly seen: number; readonly follows: readonly number[] } | null)[];
}

/** A part of a sequence's new state that does not grow. */
type StateSplit =
  /** The number of rows in the call. */
  | { readonly kind: 'rows' }
  /** A number that was seen to become `value` by moving `step` from what `source` held. It must do either again. */
  | { readonly kind: 'counter'; readonly source: readonly Step[]; readonly value: number; readonly step: number }
  /** A kept tensor for all. With a `source`, it must be the very one that came in there. */
  | { readonly kind: 'common'; readonly source: readonly Step[] | undefined };

/** How a merged result is shared out. */
export type Split =
  | ListSplit
  | TensorSplit
  | (Place & { readonly kind: 'constant'; readonly value: unknown })
  | (Place & StateSplit)
  | (Place & { readonly kind: Holder; readonly keys: readonly unknown[]; readonly children: readonly Split[] });

export function leavesOf(split: Split): Exclude<Split, { keys: unknown }>[] {
  return 'children' in split ? split.children.flatMap(leavesOf) : [split];
}

export function shareOf({ counts }: DissectedRequest, { slot, factor }: Measure): number {
  return (counts[slot] as number) * factor;
}

/** The number that an argument or a result is, or holds as its only element. NaN for anything else. */
export function numberIn(value: unknown): number {
  const plain = Tensor.isTensor(value) && value.device === 'cpu' && value.shape.length === 0 ? value.item() : value;
  return typeof plain === 'number' || typeof plain === 'bigint' ? Number(plain) : Number.NaN;
}

/** What the requests, which agree on it, hold at a place in the arguments. */
export function givenAt({ requests }: Merged, steps: readonly Step[]): Value | undefined {
  return valueAt((requests[0] as DissectedRequest).root, steps);
}

export function isUnchanged(value: KeptTensor, given: Value | undefined): boolean {
  return given instanceof KeptTensor && given.serial === value.serial;
}

export function copyLeaf(value: unknown): unknown {
  if (Tensor.isTensor(value)) return new Tensor(value.dtype, value.shape.slice(), value.data.slice());
  return Buffer.isBuffer(value) ? Buffer.from(new Uint8Array(value).buffer) : value;
}

/** One answer for each request, sharing no memory. Throws a PlanFault where the result is not as it was verified. */
export function applySplit(split: Split, value: unknown, merged: Merged): unknown[] {
  switch (split.kind) {
    case 'tensor':
      return splitTensor(split, value, merged);
    case 'list': {
      const shares = sharesOf(split, merged);
      if (!Array.isArray(value) || value.length !== sumOf(shares, Number)) throw unexpected(split, value);
      let next = 0;
      return shares.map((share) => {
        next += share;
        return value.slice(next - share, next);
      });
    }
    case 'constant': {
      const difference = compare(value, split.value, 0, split.steps);
      if (difference?.kind === 'size') throw unexpected(split, value);
      if (difference) throw changing(split);
      return merged.requests.map(() => copyLeaf(value));
    }
    case 'rows':
      if (value !== rowsOf(merged.requests)) throw changing(split);
      return merged.requests.map(({ rows }) => rows);
    case 'counter': {
      const now = numberIn(value);
      if (now !== split.value && now - numberIn(givenAt(merged, split.source)) !== split.step) throw changing(split);
      return merged.requests.map(() => copyLeaf(value));
    }
    case 'common':
      if (!(value instanceof KeptTensor)) throw unexpected(split, value);
      if (split.source && !isUnchanged(value, givenAt(merged, split.source))) throw changing(split);
      return merged.requests.map(() => value);
    default: {
      const opened = openResult(value);
      const children = new Map(split.keys.map((key, index) => [key, split.children[index] as Split]));
      if (opened?.holder !== split.kind || opened.entries.length !== children.size) throw unexpected(split, value);
      const keys = opened.entries.map(([key]) => key);
      const columns = opened.entries.map(([key, item]) => {
        const child = children.get(key);
        if (!child) throw unexpected(split, value);
        return applySplit(child, item, merged);
      });
      const answer = (_: DissectedRequest, index: number) => columns.map((column) => column[index]);
      return merged.requests.map((request, index) => closeResult(split.kind, keys, answer(request, index)));
    }
  }
}

function changing({ steps }: Place): PlanFault {
  return new PlanFault('constant', steps, 'has no batch axis, and changes with the requests');
}

function unexpected({ steps }: Place, value: unknown): PlanFault {
  return new PlanFault('size', steps, `is ${describeValue(value)}, a size that does not follow from the requests'`);
}

function sharesOf({ measures }: ListSplit | TensorSplit, { requests }: Merged): number[] {
  return requests.map((request) => shareOf(request, measures[0] as Measure));
}

function hasSizes(split: TensorSplit, { dtype, shape }: Tensor, merged: Merged): boolean {
  if (dtype !== split.dtype || shape.length !== split.sizes.length) return false;
  const paddedLength = (slot: number) =>
    (merged.parts[slot] as Dense).shape[merged.layout.slots[slot]?.padding?.axis ?? 0];
  return (
    split.trims.every(({ axis, slot }) => shape[axis] === paddedLength(slot)) &&
    split.sizes.every(
      (known, axis) =>
        !known || known.seen === shape[axis] || known.follows.some((index) => merged.sizes[index] === shape[axis]),
    )
  );
}

function splitTensor(split: TensorSplit, whole: unknown, merged: Merged): Tensor[] {
  const { dtype, axis, trims } = split;
  const shares = sharesOf(split, merged);
  const total = sumOf(shares, Number);
  if (!Tensor.isTensor(whole) || whole.shape[axis] !== total || !hasSizes(split, whole, merged)) {
    throw unexpected(split, whole);
  }
  let next = 0;
  return merged.requests.map((request, index) => {
    const share = shares[index] as number;
    const sizes = whole.shape.with(axis, share);
    const shape = split.squeezes && share === 1 ? sizes.toSpliced(axis, 1) : sizes;
    const first = next;
    next += share;
    if (axis === 0 && trims.length === 0 && !(whole instanceof KeptTensor)) {
      const rowLength = total && whole.data.length / total;
      return new Tensor(dtype, shape, whole.data.slice(first * rowLength, next * rowLength));
    }
    const offsets = sizes.map((_, each) => (each === axis ? first : 0));
    for (const trim of trims) {
      const length = lengthIn(request, trim.slot);
      if (merged.layout.slots[trim.slot]?.padding?.left) offsets[trim.axis] = (sizes[trim.axis] as number) - length;
      sizes[trim.axis] = length;
    }
    const trimmed = shape === sizes ? sizes : sizes.toSpliced(axis, 1);
    if (whole instanceof KeptTensor) return whole.derive({ kind: 'cut', offsets, sizes }, trimmed);
    const piece = new Tensor(dtype, sizes, allocate(dtype, elementCount(sizes)));
    copyBlock(whole, piece, offsets, true);
    return new Tensor(dtype, trimmed, piece.data);
  });
}
