import { BoundedMap } from '../../support/bounded.js';
import { sameItems } from '../../support/objects.js';
import type { Value } from '../../values/tree/value.js';

/** The keys of a dict or the field names of a tuple, with what batching derives from them. */
export interface KeySet {
  readonly keys: readonly Value[];
  /** Equal only for the same keys in the same order. */
  readonly name: string;
  /** The positions of each `name__offsets` and its `name__values`. */
  readonly ragged: readonly (readonly [offsets: number, values: number])[];
}

const OFFSETS = '__offsets';
const MAX_RECENT = 16;

/** Callers send the same keys again and again, and comparing keys costs far less than formatting them. */
const recent = new BoundedMap<KeySet, KeySet>(MAX_RECENT);

/** Text that is equal only for equal scalars, and stays unambiguous in a comma-separated list. */
export function formatScalar(value: null | boolean | number | bigint | string | Uint8Array): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString('hex')}`;
  if (typeof value === 'bigint') return `${value}n`;
  return Object.is(value, -0) ? '-0' : String(value);
}

/** Undefined where a key is not a plain scalar. */
export function keySetOf(keys: readonly Value[]): KeySet | undefined {
  const known = recent.find((each) => sameItems(each.keys, keys));
  if (known) return known;
  if (keys.some((key) => typeof key === 'object')) return undefined;
  const positions = new Map(keys.map((key, index) => [key, index]));
  const ragged = keys.flatMap((key, index) => {
    const isOffsets = typeof key === 'string' && key.endsWith(OFFSETS);
    const values = isOffsets ? positions.get(`${key.slice(0, -OFFSETS.length)}__values`) : undefined;
    return values === undefined ? [] : [[index, values] as const];
  });
  const set = { keys, name: `{${(keys as string[]).map(formatScalar)}}`, ragged };
  recent.set(set, set);
  return set;
}
