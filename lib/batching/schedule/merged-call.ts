import { inferSplit } from '../merge/infer-split.js';
import { rowsOf } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import { applySplit } from '../merge/split.js';
import type { Evidence } from '../plans/evidence.js';
import { isDoubtful, newEvidence } from '../plans/evidence.js';
import type { Plan } from '../plans/plan.js';
import type { PlanCache } from '../plans/plan-cache.js';
import { verifierFor } from '../plans/plan-check.js';
import { mergeOrFault, type Verifier } from '../plans/verifier.js';
import type { QueuedRequest } from './job.js';
import type { ModelCalls } from './model-calls.js';

/** A batch this much larger than any that was compared gets one of its answers compared. */
const GROWTH = 1.25;

export type MergedOutcome =
  | { readonly kind: 'answered'; readonly answers: readonly unknown[] }
  | { readonly kind: 'threw'; readonly error: unknown }
  /** The request that was to be compared fails alone, and nothing was merged. */
  | { readonly kind: 'refused'; readonly request: QueuedRequest }
  /** The result cannot be shared out with confidence. */
  | { readonly kind: 'unsplit'; readonly fault?: PlanFault };

/** Runs requests as one call, and splits the result. Throws a PlanFault where an answer differs from its own alone. */
export async function callMerged(
  planCache: PlanCache,
  calls: ModelCalls,
  plan: Plan,
  requests: readonly QueuedRequest[],
): Promise<MergedOutcome> {
  const { target, rules, verify, watches } = planCache;
  const first = requests[0] as QueuedRequest;
  const found = plan.evidenceFor(first);
  // Without verification, the split is guessed from the batch itself until one leaves no doubt.
  const known = !verify && found?.ambiguous.length ? undefined : found;
  const comparable = verify && requests.every(({ itemSizes }) => itemSizes === first.itemSizes);
  const anyRanAlone = () => requests.some(({ job }) => job.alone);
  if (known && comparable && rowsOf(requests) > known.rows * GROWTH && !anyRanAlone()) {
    const request = requests.at(-1) as QueuedRequest;
    const { failed } = await calls.checkAlone(request);
    calls.payForChecks(false);
    if (failed) return { kind: 'refused', request };
    // A change of state may have taken the requests away meanwhile.
    if (requests.every(({ job }) => job.settled)) return { kind: 'unsplit' };
  }

  const merged = mergeOrFault(requests);
  const { outcome, ms } = await calls.call(
    requests.map(({ job }) => job),
    merged.args,
    merged.layout.widened,
    plan.guard?.unwatched.length ? plan.guard : undefined,
  );
  try {
    if (outcome.failed) return { kind: 'threw', error: outcome.error };
    const evidence =
      known ??
      newEvidence(
        inferSplit({ signature: target.signature, rules, watches }, merged, outcome.result, undefined),
        first,
      );
    if (!known) plan.trust(evidence);
    if (evidence.ambiguous.length > 0 && requests.some((each) => isDoubtful(evidence, each)))
      return { kind: 'unsplit' };
    let answers: unknown[];
    try {
      answers = applySplit(evidence.split, outcome.result, merged);
    } catch (fault) {
      if (!(fault instanceof PlanFault)) throw fault;
      // A guess that was made from one batch's sizes may be made again from the next.
      if (!verify && fault.kind === 'size') plan.evidence = undefined;
      else plan.surprise(fault, evidence, first);
      return { kind: 'unsplit', fault };
    }
    if (comparable && anyRanAlone())
      await compareKnown(verifierFor(planCache, calls, first), evidence, requests, answers);
    if (target.statePlaces) answers = await calls.separate(answers);
    // Another batch may have shown the plan to be wrong while this one ran.
    return plan.evidence && plan.takes(requests) ? { kind: 'answered', answers } : { kind: 'unsplit' };
  } finally {
    calls.bookServed(requests.length, ms);
  }
}

/** Answers that are known alone cost nothing to compare with those from the whole batch. */
async function compareKnown(
  verifier: Verifier,
  evidence: Evidence,
  requests: readonly QueuedRequest[],
  answers: readonly unknown[],
): Promise<void> {
  for (const [index, { job }] of requests.entries()) {
    const alone = job.alone?.outcome;
    if (alone?.failed === false) await verifier.confirm(evidence.split, requests, index, answers[index], alone.result);
  }
  evidence.rows = Math.max(evidence.rows, rowsOf(requests));
}
