import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import { type Dense, isOnHost, rebuild, sourceOf } from '../../values/tree/walk.js';
import { copyBlock } from './blocks.js';
import { type FlatRequest, type Layout, type Padding, paddedLengths, type Slot, sumOf } from './layout.js';

/** Several requests as one call. */
export interface Merged {
  readonly layout: Layout;
  readonly requests: readonly FlatRequest[];
  readonly args: readonly Value[];
  /** What each slot holds. */
  readonly parts: readonly Value[];
  /** The sizes of the merged tensors other than their batch sizes. A result's sizes may follow these. */
  readonly sizes: readonly number[];
}

/** Whatever is not joined, such as scalars, is taken from the first request. */
export function merge(requests: readonly FlatRequest[]): Merged {
  const padTo = paddedLengths(requests);
  const first = requests[0] as FlatRequest;
  const { layout } = first;
  const sizes: number[] = [];
  const parts = layout.slots.map((slot, index): Value => {
    if (slot.role === 'offsets') return joinOffsets(requests, index, layout);
    if (slot.role === 'items') {
      const items = requests.flatMap((request) => (request.parts[index] as ItemList).items);
      return { kind: 'list', items, member: (first.parts[index] as ItemList).member };
    }
    const joined = joinTensors(requests, index, slot, padTo[layout.padded.indexOf(index)]);
    sizes.push(...joined.shape.toSpliced(slot.axis, 1));
    return joined;
  });
  const replacements = new Map<Value, Value | undefined>(first.parts.map((part, index) => [part, parts[index]]));
  const root = rebuild(first.root, (value) => replacements.get(value)) as ItemList;
  return { layout, requests, args: root.items, parts, sizes };
}

function joinTensors(requests: readonly FlatRequest[], index: number, { axis, padding }: Slot, length = 0): Dense {
  const parts = requests.map((request) => request.parts[index] as Dense);
  const first = parts[0] as Dense;
  const { dtype } = first;
  const shape = first.shape.with(
    axis,
    sumOf(requests, ({ counts }) => counts[index] as number),
  );
  if (padding) shape[padding.axis] = length;

  let next = 0;
  const place = (part: Dense): number[] => {
    const start = shape.map(() => 0);
    start[axis] = next;
    next += part.shape[axis] as number;
    if (padding?.left) start[padding.axis] = (shape[padding.axis] as number) - (part.shape[padding.axis] as number);
    return start;
  };
  if (!isOnHost(first)) {
    const placed = parts.map((part) => ({ tensor: sourceOf(part), offsets: place(part) }));
    return { kind: 'assembly', dtype, shape, fill: Number(padding?.value ?? 0), parts: placed };
  }

  const joined = new Tensor(dtype, shape, allocate(dtype, elementCount(shape)));
  if (padding) fill(joined, padding);
  for (const part of parts as Tensor[]) {
    if (axis > 0 || padding) {
      copyBlock(joined, part, place(part), false);
    } else {
      (joined.data as Float64Array).set(part.data as Float64Array, next);
      next += part.data.length;
    }
  }
  return joined;
}

/** Throws a Mismatch for a value that the dtype cannot hold. */
function fill({ dtype, data }: Tensor, { value }: Padding): void {
  if (data.length === 0) return;
  elementWriter(dtype, data)(0, value);
  for (let done: number = DTYPE_INFO[dtype].width; done < data.length; done *= 2) data.copyWithin(done, 0, done);
}

function joinOffsets(
  requests: readonly FlatRequest[],
  index: number,
  { valuesOf, includesLastOffset }: Layout,
): Tensor {
  const { dtype } = (requests[0] as FlatRequest).parts[index] as Tensor;
  const length = sumOf(requests, ({ counts }) => counts[index] as number) + Number(includesLastOffset);
  const joined = allocate(dtype, length);
  const write = elementWriter(dtype, joined);
  let next = 0;
  let base = 0;
  for (const { parts, counts } of requests) {
    const { data } = parts[index] as Tensor;
    for (let bag = 0; bag < (counts[index] as number); bag++) write(next++, base + Number(data[bag]));
    base += counts[valuesOf.get(index) as number] as number;
  }
  if (includesLastOffset) write(next, base);
  return new Tensor(dtype, [length], joined);
}
