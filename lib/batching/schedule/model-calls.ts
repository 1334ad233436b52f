import type { WatchOptions } from '../../bridge/addon.js';
import { keep } from '../../bridge/kept.js';
import { onAbort } from '../../support/abort.js';
import { hasCode } from '../../support/errors.js';
import type { KeptTensor } from '../../values/tensor/kept.js';
import { keptIn, replaceKept } from '../../values/tree/kept-in.js';
import type { Value } from '../../values/tree/value.js';
import type { PlanCache } from '../plans/plan-cache.js';
import type { CheckCalls } from '../plans/plan-check.js';
import type { CallOutcome } from '../plans/verifier.js';
import type { Counters } from '../settings/stats.js';
import type { Run } from '../settings/target.js';
import type { Job, QueuedRequest } from './job.js';

/**
 * Ends a call that nobody waits for any more. It also ends a check when the method turns out to write state, or the
 * state that it reads changes.
 */
export class Interrupted {}

/** Aborts once every one of these jobs has been given up. Undefined where some caller cannot give up. */
function whenAbandoned(jobs: readonly Job[]): { signal: AbortSignal; stopListening(): void } | undefined {
  const waiting = jobs.filter(({ settled }) => !settled);
  if (waiting.length === 0 || !waiting.every(({ signal }) => signal)) return undefined;
  const controller = new AbortController();
  let left = waiting.length;
  const stops = waiting.map(({ signal }) =>
    onAbort(signal as AbortSignal, () => --left === 0 && controller.abort(new Interrupted())),
  );
  return {
    signal: controller.signal,
    stopListening() {
      for (const stop of stops) stop();
    },
  };
}

export interface TimedCall {
  readonly outcome: CallOutcome;
  readonly ms: number;
}

/** Makes the model calls of one running batch, and books each as serving requests or as checking a plan. */
export class ModelCalls implements CheckCalls {
  readonly #planCache: PlanCache;
  readonly #counters: Counters;
  readonly #jobs: readonly Job[];
  readonly #stateVersion: number | undefined;
  /** The kept tensors of every result so far. */
  readonly #kept: KeptTensor[] = [];
  #unpaidCalls = 0;
  #unpaidMs = 0;

  constructor(planCache: PlanCache, counters: Counters, jobs: readonly Job[]) {
    this.#jobs = jobs;
    this.#planCache = planCache;
    this.#counters = counters;
    this.#stateVersion = planCache.target.stateVersion;
  }

  /** A call for these jobs that is not booked yet. It throws only when the device is lost. */
  async call(jobs: readonly Job[], args: readonly Value[], widened?: Run, watch?: WatchOptions): Promise<TimedCall> {
    const start = performance.now();
    const options = watch && { watch };
    const abandoned = whenAbandoned(jobs);
    const signal = abandoned?.signal;
    let outcome: CallOutcome;
    try {
      outcome = {
        failed: false,
        result: await (widened ? widened(args, signal, options) : this.#planCache.target.run(args, signal, options)),
      };
    } catch (error) {
      if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) throw error;
      outcome = { failed: true, error };
    } finally {
      abandoned?.stopListening();
    }
    if (this.#planCache.target.statePlaces && !outcome.failed) keptIn(outcome.result, this.#kept);
    return { outcome, ms: performance.now() - start };
  }

  /** Gives each answer's part of a merged state memory of its own, so that an idle sequence holds no other's. */
  async separate(answers: unknown[]): Promise<unknown[]> {
    const cuts = keptIn(answers).filter(({ origin }) => origin);
    if (cuts.length === 0) return answers;
    const copies = await keep(cuts, this.#planCache.target.device);
    for (const copy of copies) this.#kept.push(copy);
    let next = 0;
    return replaceKept(answers, (kept) => (kept.origin ? copies[next++] : kept)) as unknown[];
  }

  /** Call it when the batch is over. What an answer holds has been retained by then. */
  release(): void {
    for (const kept of this.#kept.splice(0)) kept.dispose();
  }

  bookServed(requests: number, ms: number): void {
    this.#counters.modelCall(requests, ms);
    this.#planCache.budget.ran(requests, ms);
  }

  /** A job's run alone was only a check, if its answer came from a batch after all. */
  bookUnused(job: Job): void {
    if (job.alone) this.#counters.checkCall(job.alone.ms);
    job.alone = undefined;
  }

  async check(args: readonly Value[], widened?: Run, watch?: WatchOptions): Promise<CallOutcome> {
    const { outcome, ms } = await this.#callForCheck(args, widened, watch);
    this.#counters.checkCall(ms);
    return outcome;
  }

  /** The outcome stays on the job, and becomes its answer if the batch does not merge. */
  async checkAlone({ job }: QueuedRequest): Promise<CallOutcome> {
    job.alone ??= await this.#callForCheck(job.root.items);
    return job.alone.outcome;
  }

  payForChecks(isRecheck: boolean): void {
    this.#planCache.budget.checked(this.#unpaidCalls, this.#unpaidMs, isRecheck);
    this.#unpaidCalls = this.#unpaidMs = 0;
  }

  /** A lack of memory says nothing about the plan, so it is thrown. */
  async #callForCheck(args: readonly Value[], widened?: Run, watch?: WatchOptions): Promise<TimedCall> {
    const { target } = this.#planCache;
    if (target.stateful || target.stateVersion !== this.#stateVersion) throw new Interrupted();
    const call = await this.call(this.#jobs, args, widened, watch);
    if (call.outcome.failed && call.outcome.error instanceof Interrupted) throw call.outcome.error;
    this.#unpaidCalls++;
    this.#unpaidMs += call.ms;
    if (!call.outcome.failed || !hasCode(call.outcome.error, 'ERR_TORCH_OUT_OF_MEMORY')) return call;
    this.#counters.checkCall(call.ms);
    throw call.outcome.error;
  }
}
