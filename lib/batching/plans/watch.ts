import type { WatchOptions } from '../../bridge/addon.js';
import type { Recording, WatchedSite } from '../../bridge/descriptions.js';
import { hasCode } from '../../support/errors.js';
import type { Value } from '../../values/tree/value.js';
import { argumentChildren, isContainer, isDense, places, someValue } from '../../values/tree/walk.js';
import type { DissectedRequest } from '../merge/layout.js';
import { type Merged, merge } from '../merge/merge.js';
import type { VerifierContext } from './verifier.js';

// Asks the addon what happened inside a call. mixing.ts and padding.ts draw the conclusions.

/** The branches that no check has seen yet. A merged call that enters one is stopped. */
export type Guard = WatchOptions & { mode: 'guard' };

/** The words are those of native/engine/formats/graph/graph_method.cc. */
export function isGuardStop(error: unknown): boolean {
  return hasCode(error, 'ERR_TORCH_EXECUTION') && String(error).includes('a branch that no check has seen');
}

/** What is left of a guard once this call has been seen. Blocks have other numbers in another compilation. */
export function narrowGuard(guard: Guard | undefined, { compilation, unwatched }: Recording): Guard {
  const before = guard?.compilation === compilation ? new Set(guard.unwatched) : undefined;
  return { mode: 'guard', compilation, unwatched: unwatched.filter((block) => before?.has(block) ?? true) };
}

function tensorsIn(value: Value): Value[] {
  return [...places<Value>(value, argumentChildren)].map(([, each]) => each).filter(isDense);
}

/** Offsets are left out: they say where the requests lie, and are meant to depend on all before them. */
function locateData({ layout, parts, args }: Merged): { merged: number[][]; plainItems: boolean } {
  const data = parts.filter((_, slot) => layout.slots[slot]?.role !== 'offsets');
  const own = new Set(data.flatMap(tensorsIn));
  return {
    merged: args.map((argument) => tensorsIn(argument).flatMap((each, position) => (own.has(each) ? [position] : []))),
    plainItems: data.some((part) => someValue(part, (value) => !isContainer(value) && !isDense(value))),
  };
}

/** Undefined where the model throws. */
export async function record(
  context: VerifierContext,
  mode: 'samples' | 'decisions',
  requests: readonly DissectedRequest[],
  padTo?: readonly number[],
): Promise<Recording | undefined> {
  const merged = merge(requests, padTo);
  const outcome = await context.call(merged.args, merged.layout.widened, { mode, ...locateData(merged) });
  return outcome.failed ? undefined : (outcome.result as Recording);
}

export function sitesById({ sites }: Recording): Map<number, WatchedSite> {
  return new Map(sites.map((site) => [site.id, site]));
}
