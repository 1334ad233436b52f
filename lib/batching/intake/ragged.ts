import { covers, type Pattern, type PatternStep } from '../../values/schema/paths.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import { argumentChildren, type Dense, isContainer, isDense, isOnHost } from '../../values/tree/walk.js';
import { keySetOf } from './key-sets.js';

/** Maps each tensor of offsets to the tensor of values that it points into, and each tensor of values to null. */
export type Ragged = Map<Value, Dense | null>;

type Steps = readonly PatternStep[];

/** The values that a pattern matches, each with the steps that the pattern's wildcards matched. */
function reach(value: Value, steps: Steps, stars: Steps = []): [Value, Steps][] {
  if (steps.length === 0) return [[value, stars]];
  const [first = null, ...rest] = steps;
  return (argumentChildren(value) ?? []).flatMap(([step, child]) =>
    covers([first], [step]) ? reach(child, rest, first === null ? [...stars, step] : stars) : [],
  );
}

function pair(found: Ragged | undefined, offsets: Value = null, values: Value = null): Ragged | undefined {
  if (!isDense(offsets) || !isDense(values)) return found;
  return (found ?? new Map()).set(offsets, values).set(values, null);
}

function pairByName(value: Value, before: Ragged | undefined): Ragged | undefined {
  if (!isContainer(value)) return before;
  let found = before;
  const keys = value.kind === 'dict' ? value.keys : value.names;
  for (const [offsets, values] of (keys && keySetOf(keys)?.ragged) ?? []) {
    found = pair(found, value.items[offsets], value.items[values]);
  }
  for (const item of value.items) found = pairByName(item, found);
  return found;
}

/** Pairs offsets with their values, by the `name__offsets` convention and by `offsetsOf` rules. */
export function findRagged(root: ItemList, rules: readonly Pattern<Steps>[]): Ragged | undefined {
  let found = pairByName(root, undefined);
  for (const { steps, value: pattern } of rules) {
    for (const [offsets, stars] of reach(root, steps)) {
      let star = 0;
      const place = pattern.map((step) => step ?? stars[star++] ?? null);
      found = pair(found, offsets, reach(root, place)[0]?.[0]);
    }
  }
  return found;
}

/**
 * Offsets must start at 0, never decrease, and stay within the request's own values. Otherwise a joined call would read
 * another caller's values.
 */
export function areValidOffsets(offsets: Dense, valueCount: number, includesLastOffset: boolean): boolean {
  if (!isOnHost(offsets) || offsets.shape.length !== 1) return false;
  if (offsets.dtype !== 'int64' && offsets.dtype !== 'int32') return false;
  const { data } = offsets;
  if (Number(data[0]) !== 0) return false;
  for (let index = 1; index < data.length; index++) {
    if ((data[index] as number) < (data[index - 1] as number)) return false;
  }
  const last = Number(data[data.length - 1]);
  return includesLastOffset ? last === valueCount : last <= valueCount;
}
