import type { WatchOptions } from '../../bridge/addon.js';
import { KeptTensor } from '../../values/tensor/kept.js';
import type { Value } from '../../values/tree/value.js';
import { argumentChildren, places } from '../../values/tree/walk.js';
import type { DissectedRequest } from '../merge/layout.js';
import { paddedLengths, rowsOf } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import type { Run } from '../settings/target.js';
import type { Evidence } from './evidence.js';
import { chooseSamples, hasSeen, PADDED, REORDERED, situationsOf, sortByLength, vouchesFor } from './evidence.js';
import { suggestRules } from './explain.js';
import { checkRowsStayApart } from './mixing.js';
import { checkDecisions } from './padding.js';
import type { Plan } from './plan.js';
import type { PlanCache } from './plan-cache.js';
import { bringToHost } from './probes.js';
import type { CallOutcome } from './verifier.js';
import { Verifier } from './verifier.js';

/** The calls that a check makes. They throw only what says nothing about the plan, such as a lack of memory. */
export interface CheckCalls {
  check(args: readonly Value[], widened?: Run, watch?: WatchOptions): Promise<CallOutcome>;
  checkAlone(request: DissectedRequest): Promise<CallOutcome>;
  payForChecks(isRecheck: boolean): void;
}

export function verifierFor(planCache: PlanCache, calls: CheckCalls, request: DissectedRequest): Verifier {
  return new Verifier({
    signature: planCache.target.signature,
    rules: planCache.rules,
    watches: planCache.watches,
    device: planCache.target.device,
    tolerance: planCache.toleranceFor(request),
    call: (args, widened, watch) => calls.check(args, widened, watch),
  });
}

/**
 * Checks a plan on a few of these requests, and records on the plan what that showed. Throws a PlanFault where the plan
 * does not hold. Returns the samples that the model refuses even alone: the check must then be made without them.
 */
export async function checkPlan<Request extends DissectedRequest>(
  planCache: PlanCache,
  calls: CheckCalls,
  plan: Plan,
  requests: readonly Request[],
): Promise<Request[]> {
  const first = requests[0] as Request;
  const known = plan.evidenceFor(first);
  const isRecheck = vouchesFor(known, requests);
  let finish = () => {};
  plan.checking = new Promise<void>((resolve) => {
    finish = resolve;
  });
  try {
    const samples = chooseSamples(requests, known);
    const verifier = verifierFor(planCache, calls, first);
    const singles: unknown[] = [];
    const refused: Request[] = [];
    for (const sample of samples) {
      const outcome = await calls.checkAlone(sample);
      if (outcome.failed) refused.push(sample);
      else singles.push(outcome.result);
    }
    if (refused[0]) {
      const accepted = samples.find((sample) => !refused.includes(sample));
      if (accepted) await verifier.confirmRefusal(refused[0], accepted);
      return refused;
    }
    const { context } = verifier;
    const watchRows = () => checkRowsStayApart(context, samples, requests, plan.guard);
    const situations = situationsOf(samples);
    const isFamiliar = known !== undefined && hasSeen(known, situations);
    // The evidence grows only when every part of the check has passed, since other batches are reading it.
    const evidence = await verifier.gatherEvidence(samples, singles, known).catch(async (fault) => {
      throw planCache.watches ? await withOperator(fault, watchRows) : fault;
    });
    if (evidence && planCache.watches && (isRecheck || !isFamiliar || !plan.guard)) {
      plan.guard = (await watchRows()) ?? plan.guard;
    }
    if (!evidence || !plan.usable || (planCache.watches && !plan.guard)) {
      plan.postponeCheck();
      return [];
    }
    if (situations >= PADDED) {
      const padding = await widestPadding(evidence, samples);
      if (planCache.watches) await checkDecisions(context, padding.shortest, padding.lengths);
      evidence.padding = padding;
    }
    evidence.situations |= situations;
    evidence.rows = Math.max(evidence.rows, rowsOf(samples));
    plan.accept(evidence, first);
    return [];
  } finally {
    calls.payForChecks(isRecheck);
    plan.checking = undefined;
    finish();
  }
}

/** Adds the operator at which requests meet to a fault in the results, if there is one. */
async function withOperator(fault: unknown, watchRows: () => Promise<unknown>): Promise<unknown> {
  if (!(fault instanceof PlanFault) || fault.kind === 'error') return fault;
  try {
    await watchRows();
  } catch (cause) {
    if (!(cause instanceof PlanFault)) throw cause;
    fault.mixes = true;
    fault.setting += `; ${cause}`;
  }
  return fault;
}

/** The shortest request of all so far, and the longest lengths. */
async function widestPadding({ padding }: Evidence, samples: readonly DissectedRequest[]) {
  const candidates = padding ? [padding.shortest, ...samples] : samples;
  // Without its job, which would keep a caller's answer alive.
  const { layout, root, parts, counts, rows, order, itemSizes } = sortByLength(candidates)[0] as DissectedRequest;
  const shortest = await bringToHost({ layout, root, parts, counts, rows, order, itemSizes });
  // A sequence's state must outlast its step here. The collector frees it with the evidence.
  for (const [, value] of places<Value>(shortest.root, argumentChildren))
    if (value instanceof KeptTensor) value.retain();
  const lengths = paddedLengths(samples).map((length, index) => Math.max(length, padding?.lengths[index] ?? 0));
  return { shortest, lengths };
}

/** Watches requests that took a branch which no check had seen. Throws a PlanFault where it mixes them. */
export async function checkBranch(
  planCache: PlanCache,
  calls: CheckCalls,
  plan: Plan,
  requests: readonly DissectedRequest[],
) {
  const { context } = verifierFor(planCache, calls, requests[0] as DissectedRequest);
  try {
    plan.guard = (await checkRowsStayApart(context, requests, requests, plan.guard)) ?? plan.guard;
  } finally {
    calls.payForChecks(false);
  }
}

/**
 * Records a fault that these requests showed. Where their dict keys differ in order or their lengths differ, that is
 * suspected first, and the plan goes on for requests that are alike.
 */
export function judgePlan(
  plan: Plan,
  fault: PlanFault,
  requests: readonly DissectedRequest[],
): 'ordered' | 'unpadded' | 'dropped' {
  if (!plan.ordered && situationsOf(requests) & REORDERED) {
    plan.ordered = true;
    return 'ordered';
  }
  fault.hint ??= suggestRules(requests, fault);
  const mayBeTie = fault.near && !fault.mixes;
  if (situationsOf(requests) >= PADDED && !fault.mixes && !(mayBeTie && plan.hasSecondChance)) {
    plan.paddingFault = fault;
    return 'unpadded';
  }
  plan.drop(fault, mayBeTie);
  return 'dropped';
}
