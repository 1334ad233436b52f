import { BoundedMap } from '../../support/bounded.js';

// Nothing says how a sequence's state grows with the rows. This lists the ways in which it might, and verification tries them.

/** How many combinations of ways are tried for one state. */
export const STATE_CHOICES = 24;

/** A tensor's batch axis; or that all requests must have the same; or that a number is the count of rows. */
export type StateWay = number | 'same' | 'rows';

/** The likeliest first. An axis 0 that is a multiple of the rows covers attention heads that are folded into it. */
export function waysOfTensor(shape: readonly number[], rows: number): StateWay[] {
  const axes = [...shape.keys()].filter((axis) => shape[axis] === rows);
  const [first = 0] = shape;
  return [...axes, ...(first > rows && first % rows === 0 ? [0] : []), 'same'];
}

/** Leaving a number alone comes first: if it is a setting, that is right whether or not a check could tell. */
export function waysOfNumber(value: bigint, rows: number): StateWay[] {
  return value === BigInt(rows) ? ['same', 'rows'] : ['same'];
}

const known = new BoundedMap<string, number[][]>(64);

/** For parts that have these numbers of ways, which way each takes. Combinations closer to the likeliest come first. */
export function combinationsOf(counts: readonly number[]): number[][] {
  const key = String(counts);
  const cached = known.get(key);
  if (cached) return cached;
  const likeliest = counts.map(() => 0);
  const found = new Map([[String(likeliest), likeliest]]);
  const add = (ways: number[]) => found.size < STATE_CHOICES && found.set(String(ways), ways);
  // The parts of one model tend to be alike, however many there are.
  for (const way of [1, 2]) add(counts.map((count) => (way < count - 1 ? way : 0)));
  // A Map's iterator also meets what is added on the way, so this is a search by breadth.
  for (const ways of found.values()) {
    for (const [part, way] of ways.entries()) if (way + 1 < (counts[part] as number)) add(ways.with(part, way + 1));
  }
  known.set(key, [...found.values()]);
  return [...found.values()];
}
