import type { Value } from '../../values/tree/value.js';
import type { DissectedRequest } from '../merge/layout.js';
import type { PlanFault } from '../merge/plan-fault.js';
import type { Run } from '../settings/target.js';
import { chooseSamples, REORDERED, situationsOf, vouchesFor } from './evidence.js';
import { suggestRules } from './explain.js';
import type { Plan } from './plan.js';
import type { PlanCache } from './plan-cache.js';
import type { CallOutcome } from './verifier.js';
import { Verifier } from './verifier.js';

/** The calls that a check makes. They throw only what says nothing about the plan, such as a lack of memory. */
export interface CheckCalls {
  check(args: readonly Value[], widened?: Run): Promise<CallOutcome>;
  checkAlone(request: DissectedRequest): Promise<CallOutcome>;
  payForChecks(isRecheck: boolean): void;
}

export function verifierFor(planCache: PlanCache, calls: CheckCalls, request: DissectedRequest): Verifier {
  return new Verifier({
    signature: planCache.target.signature,
    rules: planCache.rules.matcher,
    tolerance: planCache.toleranceFor(request),
    call: (args, widened) => calls.check(args, widened),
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
    const evidence = await verifier.gatherEvidence(samples, singles, known);
    if (evidence && plan.usable) plan.accept(evidence, first);
    else plan.postponeCheck();
    return [];
  } finally {
    calls.payForChecks(isRecheck);
    plan.checking = undefined;
    finish();
  }
}

/** Records a fault that these requests showed. Where their dict keys differ in order, that is suspected first. */
export function judgePlan(plan: Plan, fault: PlanFault, requests: readonly DissectedRequest[]): 'ordered' | 'dropped' {
  if (!plan.ordered && situationsOf(requests) & REORDERED) {
    plan.ordered = true;
    return 'ordered';
  }
  fault.hint ??= suggestRules(requests);
  plan.drop(fault, fault.near && !fault.mixes);
  return 'dropped';
}
