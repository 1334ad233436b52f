import type { ItemList } from '../../values/tree/value.js';
import type { Dense } from '../../values/tree/walk.js';
import type { Run } from '../settings/target.js';

export interface Padding {
  readonly axis: number;
  readonly value: number | bigint | boolean;
  readonly left: boolean;
}

/** How the values at one path of the arguments are merged. */
export interface Slot {
  /** `values` are the ragged rows that `offsets` point into. */
  readonly role: 'rows' | 'values' | 'offsets' | 'items';
  readonly axis: number;
  readonly padding: Padding | undefined;
}

/** What a request puts in a slot. */
export type Part = Dense | ItemList;

/** What the requests that can share a model call have in common. */
export interface Layout {
  /**
   * Structure, key order, dtypes, ranks and scalars. What is learnt about one family does not carry over to another.
   */
  readonly family: string;
  /** The family and its sizes. Requests merge when this agrees. */
  readonly key: string;
  readonly slots: readonly Slot[];
  /** For each slot of offsets, the slot of its values. */
  readonly valuesOf: ReadonlyMap<number, number>;
  /** The slots whose counts can give a request's share of the result: one of each set that always has equal counts. */
  readonly measurable: readonly number[];
  readonly padded: readonly number[];
  /** Offsets end with the count of their values. */
  readonly includesLastOffset: boolean;
  /** An 'items' rule lets items of any size merge. */
  readonly anyItemSize: boolean;
  readonly widened: Run | undefined;
}

/** One request, flattened into its slots for merging. */
export interface FlatRequest {
  readonly layout: Layout;
  readonly root: ItemList;
  readonly parts: readonly Part[];
  /** The rows, bags or items in each slot. */
  readonly counts: readonly number[];
  /** The rows that the request counts for against maxBatchSize. */
  readonly rows: number;
  /** The sizes of the request's items, if the layout has `anyItemSize`. */
  readonly itemSizes: string;
}

/** A request's length in a padded slot. */
export function lengthIn({ layout, parts }: FlatRequest, slot: number): number {
  return (parts[slot] as Dense).shape[layout.slots[slot]?.padding?.axis ?? 0] as number;
}

/** The length that each padded slot has when these requests merge. */
export function paddedLengths(requests: readonly FlatRequest[]): number[] {
  const { padded } = (requests[0] as FlatRequest).layout;
  return padded.map((slot) => requests.reduce((most, request) => Math.max(most, lengthIn(request, slot)), 0));
}

/** Whether joining these requests would pad any of them. */
export function isPadded(requests: readonly FlatRequest[]): boolean {
  const first = requests[0] as FlatRequest;
  return first.layout.padded.some((slot) => requests.some((each) => lengthIn(each, slot) !== lengthIn(first, slot)));
}

/** A request's lengths in all its padded slots together. */
export function totalLength(request: FlatRequest): number {
  return sumOf(request.layout.padded, (slot) => lengthIn(request, slot));
}

export function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  let sum = 0;
  for (const item of items) sum += amount(item);
  return sum;
}

export function rowsOf(requests: readonly FlatRequest[]): number {
  return sumOf(requests, ({ rows }) => rows);
}
