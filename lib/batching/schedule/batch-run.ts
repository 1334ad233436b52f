import { hasCode } from '../../support/errors.js';
import { retainKept } from '../../values/tree/kept-in.js';
import { rowsOf } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import { vouchesFor } from '../plans/evidence.js';
import type { Plan } from '../plans/plan.js';
import type { PlanCache } from '../plans/plan-cache.js';
import { checkBranch, checkPlan, judgePlan } from '../plans/plan-check.js';
import type { CallOutcome } from '../plans/verifier.js';
import { firstLineOf, threwMerged } from '../plans/verifier.js';
import { isGuardStop } from '../plans/watch.js';
import type { Counters } from '../settings/stats.js';
import type { Job, QueuedRequest } from './job.js';
import { fail } from './job.js';
import type { MergedOutcome } from './merged-call.js';
import { callMerged } from './merged-call.js';
import { Interrupted, ModelCalls } from './model-calls.js';
import type { Outlook } from './next-step.js';
import { nextStep } from './next-step.js';
import type { Batch } from './queue.js';

/** Forms new batches from these jobs and any that wait, all of which the caller must then settle. */
export type Requeue = (jobs: readonly Job[]) => Batch[];

type Requests = readonly QueuedRequest[];

type Task =
  | { readonly kind: 'alone'; readonly jobs: readonly Job[] }
  | { readonly kind: 'together'; readonly requests: Requests; readonly checked: boolean }
  /** Comes after the two halves of a batch that threw. `culprits` is how many had been found before them. */
  | {
      readonly kind: 'review';
      readonly plan: Plan;
      readonly halves: Requests[];
      readonly error: unknown;
      readonly culprits: number;
    };

const isLive = ({ job }: QueuedRequest) => !job.settled;
const alone = (requests: Requests): Task => ({ kind: 'alone', jobs: requests.map(({ job }) => job) });
const together = (requests: Requests, checked = false): Task => ({ kind: 'together', requests, checked });
const taskFor = ({ jobs, entries }: Batch): Task => (entries.length > 1 ? together(entries) : { kind: 'alone', jobs });

/** Sees one batch through to its answers. Each task does one step, and returns the tasks that must follow it. */
export class BatchRun {
  readonly #planCache: PlanCache;
  readonly #calls: ModelCalls;
  readonly #requeue: Requeue;
  /** Requests that failed, and branches that were cleared. Either explains why a merged call threw. */
  #culprits = 0;
  #mergedAny = false;
  /** The first that ended a plan. */
  #fault: PlanFault | undefined;

  constructor(planCache: PlanCache, counters: Counters, jobs: readonly Job[], requeue: Requeue) {
    this.#planCache = planCache;
    this.#calls = new ModelCalls(planCache, counters, jobs);
    this.#requeue = requeue;
  }

  /** Settles every job, unless it throws ERR_TORCH_DEVICE_LOST. The first model call is made before this returns. */
  async run(batch: Batch): Promise<void> {
    const tasks = [taskFor(batch)];
    try {
      for (let task = tasks.shift(); task; task = tasks.shift()) {
        if (task.kind === 'alone') await this.#runAlone(task.jobs);
        else tasks.unshift(...(task.kind === 'review' ? this.#review(task) : await this.#advance(task)));
      }
    } finally {
      this.#calls.release();
    }
    if (this.#fault && !this.#mergedAny) this.#planCache.warn(this.#fault);
  }

  async #advance({ requests: all, checked }: Task & { kind: 'together' }): Promise<Task[]> {
    const requests = all.every(isLive) ? all : all.filter(isLive);
    if (!requests[0]) return [];
    const plan = this.#planCache.planFor(requests[0]);
    try {
      switch (nextStep(this.#outlook(plan, requests, checked))) {
        case 'alone':
          return [alone(requests)];
        case 'regroup':
          return this.#requeue(requests.map(({ job }) => job)).map(taskFor);
        case 'wait':
          await plan.checking;
          return [together(requests)];
        case 'check': {
          const refused = await checkPlan(this.#planCache, this.#calls, plan, requests);
          return [alone(refused), together(requests, refused.length === 0)];
        }
        case 'merge': {
          const outcome = await callMerged(this.#planCache, this.#calls, plan, requests);
          if (outcome.kind === 'threw' && outcome.error instanceof Interrupted) return [];
          const stopped = outcome.kind === 'threw' && isGuardStop(outcome.error);
          return stopped && requests.length <= 3
            ? await this.#watchBranch(plan, requests)
            : this.#afterMerge(plan, requests, outcome);
        }
      }
    } catch (thrown) {
      return this.#recover(plan, requests, thrown);
    }
  }

  #outlook(plan: Plan, requests: Requests, checked: boolean): Outlook {
    const { target, verify, budget } = this.#planCache;
    return {
      requests: requests.length,
      writesState: target.stateful,
      planFits: plan.takes(requests),
      verify,
      covered: verify && vouchesFor(plan.evidenceFor(requests[0] as QueuedRequest), requests),
      checking: plan.checking !== undefined,
      checked,
      dueForCheck: plan.dueForCheck,
      affordsCheck: budget.affordsNewCheck,
    };
  }

  #afterMerge(plan: Plan, requests: Requests, outcome: MergedOutcome): Task[] {
    switch (outcome.kind) {
      case 'threw':
        return this.#halve(plan, requests, outcome.error);
      case 'refused':
        return [alone([outcome.request]), together(requests, true)];
      case 'unsplit':
        if (!plan.usable) this.#fault ??= outcome.fault;
        return [alone(requests)];
      case 'answered':
        plan.ranBatch();
        this.#mergedAny = true;
        for (let index = 0; index < requests.length; index++) {
          this.#settle((requests[index] as QueuedRequest).job, { failed: false, result: outcome.answers[index] });
        }
        return [];
    }
  }

  /** Halving has found the few requests that take a new branch. They merge if watching clears it. */
  async #watchBranch(plan: Plan, requests: Requests): Promise<Task[]> {
    const before = plan.guard;
    if (this.#planCache.budget.affordsNewCheck) await checkBranch(this.#planCache, this.#calls, plan, requests);
    const cleared =
      plan.guard?.compilation !== before?.compilation || plan.guard?.unwatched.length !== before?.unwatched.length;
    if (!cleared) return [alone(requests)];
    this.#culprits++;
    return [together(requests, true)];
  }

  #recover(plan: Plan, requests: Requests, thrown: unknown): Task[] {
    if (hasCode(thrown, 'ERR_TORCH_DEVICE_LOST')) throw thrown;
    if (hasCode(thrown, 'ERR_TORCH_OUT_OF_MEMORY')) return this.#halve(plan, requests, thrown);
    if (thrown instanceof PlanFault) return [...this.#blame(plan, thrown, requests), together(requests)];
    // Anything but an interruption is a bug of ours. The requests still get their answers.
    if (!(thrown instanceof Interrupted)) this.#planCache.reportUnexpected(plan, thrown);
    return [alone(requests)];
  }

  #blame(plan: Plan, fault: PlanFault, requests: Requests): Task[] {
    const verdict = judgePlan(plan, fault, requests);
    if (verdict === 'unpadded') this.#planCache.warn(fault, 'cannot be padded, so only calls of equal lengths merge');
    if (verdict !== 'dropped') return [];
    // A second chance must come with other requests than those that were just checked.
    if (plan.usable) return [alone(requests.filter(({ job }) => job.alone))];
    // Otherwise another interpretation may yet work.
    if (plan.checksPassed > 0) this.#planCache.warn(fault);
    this.#fault ??= fault;
    return [];
  }

  /** Halving finds the request that makes the model throw, or a size that fits. */
  #halve(plan: Plan, requests: Requests, error: unknown): Task[] {
    const middle = Math.ceil(requests.length / 2);
    const halves = [requests.slice(0, middle), requests.slice(middle)];
    return [...halves.map((half) => together(half)), { kind: 'review', plan, halves, error, culprits: this.#culprits }];
  }

  /** If no request failed in its half, the batch was too large, or merging itself is what the model refuses. */
  #review({ plan, halves, error, culprits }: Task & { kind: 'review' }): Task[] {
    if (this.#culprits > culprits) return [];
    plan.limitRows(Math.max(...halves.map(rowsOf)), firstLineOf(error));
    const isExcused = plan.evidence || !plan.usable || hasCode(error, 'ERR_TORCH_OUT_OF_MEMORY');
    return isExcused ? [] : this.#blame(plan, threwMerged(error), halves.flat());
  }

  async #runAlone(jobs: readonly Job[]): Promise<void> {
    for (const job of jobs) {
      if (job.settled) continue;
      const { outcome, ms } = job.alone ?? (await this.#calls.call([job], job.root.items));
      job.alone = undefined;
      this.#calls.bookServed(1, ms);
      this.#settle(job, outcome);
    }
  }

  #settle(job: Job, outcome: CallOutcome): void {
    if (outcome.failed) this.#culprits++;
    this.#calls.bookUnused(job);
    if (job.settled) return;
    try {
      if (outcome.failed) throw outcome.error;
      const answer = this.#planCache.intake.answer(outcome.result);
      job.resolve(this.#planCache.target.statePlaces ? retainKept(answer) : answer);
      job.settled = true;
    } catch (error) {
      fail(job, error);
    }
  }
}
