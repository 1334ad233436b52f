import { lengthIn, type Member } from '../merge/layout.js';
import { leavesOf, type Measure, type Split, shareOf } from '../merge/split.js';

/** What verification has shown about a plan. */
export interface Proof {
  readonly split: Split;
  /** The sizes and key order at which the split was worked out. */
  readonly sizes: string;
  /** Results whose size more than one count explained. */
  readonly ambiguous: readonly (readonly Measure[])[];
  /** The situations that checks have covered. */
  situations: number;
  /** The largest batch from which an answer was compared. */
  rows: number;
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

export function sizesOf({ layout, order }: Member): string {
  return `${layout.key}/${order}`;
}

export function newProof(split: Split, member: Member): Proof {
  const measures = leavesOf(split).map((leaf) => ('measures' in leaf ? leaf.measures : []));
  const ambiguous = measures.filter(({ length }) => length > 1);
  return { split, sizes: sizesOf(member), ambiguous, situations: 0, rows: 0 };
}

export function situationsOf(members: readonly Member[]): number {
  const first = members[0] as Member;
  const { padded, valuesOf } = first.layout;
  let found = 0;
  for (const member of members) {
    found |= member.rows === 1 ? ONE_ROW : MANY_ROWS;
    if (member.order !== first.order) found |= REORDERED;
    for (let index = 0; index < padded.length; index++) {
      const slot = padded[index] as number;
      if (lengthIn(member, slot) !== lengthIn(first, slot)) found |= PADDED << (index % PADDED_BITS);
    }
    if (valuesOf.size === 0) continue;
    let values = 0;
    for (const slot of valuesOf.values()) values |= member.counts[slot] === 0 ? NO_VALUES : SOME_VALUES;
    found |= values === SOME_VALUES ? SOME_VALUES | ALL_VALUES : values;
  }
  return found;
}

/** Whether the evidence leaves open how large this member's share is. */
export function isDoubtful({ ambiguous }: Proof, member: Member): boolean {
  return ambiguous.some((measures) =>
    measures.some((measure) => shareOf(member, measure) !== shareOf(member, measures[0] as Measure)),
  );
}

export function vouchesFor(proof: Proof | undefined, members: readonly Member[]): proof is Proof {
  if (!proof || (situationsOf(members) & ~proof.situations) !== 0) return false;
  return proof.ambiguous.length === 0 || !members.some((member) => isDoubtful(proof, member));
}

/** A few members that between them show every situation in the batch. */
export function chooseSamples<T extends Member>(batch: readonly T[], proof: Proof | undefined): T[] {
  const first = batch[0] as T;
  // A model that pads unlike items answers differently by the user's choice, so only like ones are evidence.
  const members = batch.filter(({ itemSizes }) => itemSizes === first.itemSizes);
  const samples = [first];
  const add = (member: T | undefined) => member && !samples.includes(member) && samples.push(member);
  for (const member of members) if (situationsOf([...samples, member]) !== situationsOf(samples)) add(member);
  add(proof && members.find((member) => isDoubtful(proof, member)));
  const proportions = ({ counts, rows }: Member) => String(counts.map((count) => count / rows));
  add(members.find((member) => proportions(member) !== proportions(first)));
  if (samples.length < 2) samples.push(members.at(-1) as T);
  return samples;
}
