import { describeValue } from '../../values/input/mismatch.js';
import type { Step } from '../../values/schema/paths.js';
import { type DType, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { closeResult, type Dense, type Holder, openResult } from '../../values/tree/walk.js';
import { copyBlock } from './blocks.js';
import { compare } from './compare.js';
import { JoinFault } from './fault.js';
import { type FlatRequest, lengthIn, sumOf } from './layout.js';
import type { Merged } from './merge.js';

/** A caller's share of a result is `factor` times its count in a slot. */
export interface Measure {
  readonly slot: number;
  readonly factor: number;
}

interface SplitNode {
  readonly steps: readonly Step[];
}

export interface ListSplit extends SplitNode {
  readonly kind: 'list';
  /** Every measure that fits the results seen so far. If they disagree for a request, its result cannot be split. */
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
   * The sizes allowed for each axis: the size that was seen, or the current value of any argument size that equalled it
   * then. Null allows any size.
   */
  readonly sizes: readonly ({ readonly seen: number; readonly follows: readonly number[] } | null)[];
}

/** How a merged result is split among the requests. */
export type Split =
  | ListSplit
  | TensorSplit
  | (SplitNode & { readonly kind: 'constant'; readonly value: unknown })
  | (SplitNode & { readonly kind: Holder; readonly keys: readonly unknown[]; readonly children: readonly Split[] });

export function leavesOf(split: Split): Exclude<Split, { keys: unknown }>[] {
  return 'children' in split ? split.children.flatMap(leavesOf) : [split];
}

export function shareOf({ counts }: FlatRequest, { slot, factor }: Measure): number {
  return (counts[slot] as number) * factor;
}

export function copyLeaf(value: unknown): unknown {
  if (Tensor.isTensor(value)) return new Tensor(value.dtype, value.shape.slice(), value.data.slice());
  return Buffer.isBuffer(value) ? Buffer.from(new Uint8Array(value).buffer) : value;
}

/** One answer for each request, sharing no memory. Throws a JoinFault where the result is not as expected. */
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
      if (compare(value, split.value, 0))
        throw new JoinFault(split.steps, 'has no batch axis, and changes with the requests');
      return merged.requests.map(() => copyLeaf(value));
    }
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
      const itemsOf = (request: number) => columns.map((column) => column[request]);
      return merged.requests.map((_, request) => closeResult(split.kind, keys, itemsOf(request)));
    }
  }
}

function unexpected({ steps }: SplitNode, value: unknown): JoinFault {
  return new JoinFault(steps, `is ${describeValue(value)}, a size that does not follow from the requests'`);
}

function sharesOf({ measures, steps }: ListSplit | TensorSplit, { requests }: Merged): number[] {
  return requests.map((request) => {
    const share = shareOf(request, measures[0] as Measure);
    if (measures.every((measure) => shareOf(request, measure) === share)) return share;
    throw new JoinFault(steps, 'has a size that several arguments would explain, so it cannot be split', true);
  });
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
    if (axis === 0 && trims.length === 0) {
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
    const piece = new Tensor(dtype, sizes, allocate(dtype, elementCount(sizes)));
    copyBlock(whole, piece, offsets, true);
    return new Tensor(dtype, trimmed, piece.data);
  });
}
