import { type DissectedRequest, lengthIn, paddedLengths, totalLength } from '../merge/layout.js';
import { leavesOf, type Measure, type Split, shareOf } from '../merge/split.js';

/** What verification has shown about a plan. */
export interface Evidence {
  readonly split: Split;
  /** The sizes and key order at which the split was worked out. */
  readonly sizes: string;
  /**
   * For each part of the result whose size fits several counts equally, such as rows and ragged values, those counts.
   */
  readonly ambiguous: readonly (readonly Measure[])[];
  /** The situations that checks have covered. */
  situations: number;
  /** The largest batch from which an answer was compared. */
  rows: number;
  /** The shortest request that was tried, and the lengths that it was padded to. */
  padding?: { readonly shortest: DissectedRequest; readonly lengths: readonly number[] };
}

// Situations, as bits. Each can bring out behaviour that the others hide: squeeze() acts on one row only, for example.
const ONE_ROW = 1;
const MANY_ROWS = 2;
const SOME_VALUES = 4;
const NO_VALUES = 8;
const ALL_VALUES = 16;
export const REORDERED = 32;
/** The first of the bits for padded slots. */
export const PADDED = 64;
const PADDED_BITS = 24;

export function sizesOf({ layout, order }: DissectedRequest): string {
  return `${layout.key}/${order}`;
}

export function newEvidence(split: Split, request: DissectedRequest): Evidence {
  const measures = leavesOf(split).map((leaf) => ('measures' in leaf ? leaf.measures : []));
  // Parts of one size share their list, which each later request is then held against once.
  const ambiguous = [...new Set(measures)].filter(({ length }) => length > 1);
  return { split, sizes: sizesOf(request), ambiguous, situations: 0, rows: 0 };
}

export function situationsOf(requests: readonly DissectedRequest[]): number {
  const first = requests[0] as DissectedRequest;
  const { padded, valuesOf } = first.layout;
  let found = 0;
  for (const request of requests) {
    found |= request.rows === 1 ? ONE_ROW : MANY_ROWS;
    if (request.order !== first.order) found |= REORDERED;
    for (let index = 0; index < padded.length; index++) {
      const slot = padded[index] as number;
      if (lengthIn(request, slot) !== lengthIn(first, slot)) found |= PADDED << (index % PADDED_BITS);
    }
    if (valuesOf.size === 0) continue;
    let values = 0;
    for (const slot of valuesOf.values()) values |= request.counts[slot] === 0 ? NO_VALUES : SOME_VALUES;
    found |= values === SOME_VALUES ? SOME_VALUES | ALL_VALUES : values;
  }
  return found;
}

/** Whether the evidence leaves open how large this request's share is. */
export function isDoubtful({ ambiguous }: Evidence, request: DissectedRequest): boolean {
  return ambiguous.some((measures) =>
    measures.some((measure) => shareOf(request, measure) !== shareOf(request, measures[0] as Measure)),
  );
}

export function sortByLength<T extends DissectedRequest>(requests: readonly T[]): T[] {
  return requests.toSorted((a, b) => totalLength(a) - totalLength(b));
}

function coversPadding({ padding }: Evidence, requests: readonly DissectedRequest[]): boolean {
  if (!padding) return false;
  const least = totalLength(padding.shortest);
  return (
    requests.every((request) => totalLength(request) >= least) &&
    paddedLengths(requests).every((length, index) => length <= (padding.lengths[index] as number))
  );
}

/** Whether checks have covered every one of these situations. */
export function hasSeen(evidence: Evidence, situations: number): boolean {
  return (situations & ~evidence.situations) === 0;
}

export function vouchesFor(
  evidence: Evidence | undefined,
  requests: readonly DissectedRequest[],
): evidence is Evidence {
  const situations = situationsOf(requests);
  if (!evidence || !hasSeen(evidence, situations)) return false;
  if (situations >= PADDED && !coversPadding(evidence, requests)) return false;
  return evidence.ambiguous.length === 0 || !requests.some((request) => isDoubtful(evidence, request));
}

/** A few requests that between them show every situation in the batch. */
export function chooseSamples<T extends DissectedRequest>(batch: readonly T[], evidence: Evidence | undefined): T[] {
  const first = batch[0] as T;
  // An 'items' rule accepts that items of unlike sizes shift the answers, so only requests with the same sizes are
  // compared.
  const requests = batch.filter(({ itemSizes }) => itemSizes === first.itemSizes);
  const samples = [first];
  const add = (request: T | undefined) => request && !samples.includes(request) && samples.push(request);
  if (situationsOf(requests) >= PADDED) {
    const byLength = sortByLength(requests);
    add(byLength[0]);
    add(byLength.at(-1));
  }
  for (const request of requests) if (situationsOf([...samples, request]) !== situationsOf(samples)) add(request);
  add(evidence && requests.find((request) => isDoubtful(evidence, request)));
  const proportions = ({ counts, rows }: DissectedRequest) => String(counts.map((count) => count / rows));
  add(requests.find((request) => proportions(request) !== proportions(first)));
  if (samples.length < 2) samples.push(requests.at(-1) as T);
  return samples;
}
