import { type InspectOptions, inspect } from 'node:util';
import type { NativeCallOptions } from '../bridge/addon.js';
import { CallSite } from '../support/call-site.js';
import { TorchError } from '../support/errors.js';
import type { CallStyle } from '../values/check/suggestions.js';
import type { ItemList, Value } from '../values/tree/value.js';
import { deliver } from './deliver.js';
import type { Intake } from './merge/intake.js';
import { sumOf } from './merge/layout.js';
import { PlanCache } from './plans/plan-cache.js';
import { Scheduler, type WaitLimits } from './schedule/scheduler.js';
import { readBatcherOptions, type Settings } from './settings/options.js';
import type { RunOptions } from './settings/run-options.js';
import { readRunOptions } from './settings/run-options.js';
import { type BatcherStats, Counters } from './settings/stats.js';
import type { BatchTarget, CheckingTarget } from './settings/target.js';

const RECORDED_LINES = 1000;

/** @internal */
export interface StepBatcher {
  /** The method that it was made for. */
  readonly target: BatchTarget;
  readonly stack: boolean;
  assertOpen(): void;
  /** For a call that skips the queue. */
  intakeOf(target: BatchTarget, args: Value[]): { intake: Intake; root: ItemList };
  /** Runs checked arguments of a target that has `statePlaces`. With `alone`, they run unmerged and with those options. */
  submit(
    target: BatchTarget,
    args: Value[],
    limits: WaitLimits | undefined,
    alone?: NativeCallOptions,
  ): Promise<unknown>;
}

/** Lets concurrent calls share model calls, without changing their answers. Make one with `batcher()`. */
export class Batcher<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly #target: CheckingTarget;
  readonly #planCache: PlanCache;
  readonly #scheduler: Scheduler;
  readonly #settings: Settings;
  readonly #counters = new Counters();
  /** The steps of sequences have plans and a queue of their own, for each way of carrying state. */
  readonly #ofSteps = new Map<BatchTarget, { readonly planCache: PlanCache; readonly scheduler: Scheduler }>();
  #closed = false;
  #linesToRecord = RECORDED_LINES;

  /** @internal */
  constructor(target: CheckingTarget, options: unknown) {
    if (typeof target?.check !== 'function') {
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Make a Batcher with model.batcher(options).');
    }
    const settings = readBatcherOptions(options);
    this.#target = target;
    this.#planCache = PlanCache.for(target, settings);
    this.#scheduler = new Scheduler(this.#planCache, settings, this.#counters);
    this.#settings = settings;
  }

  static #of<A extends unknown[], R, N>(batcher: Batcher<A, R, N>): Batcher<A, R, N> {
    if (typeof batcher === 'object' && batcher !== null && #planCache in batcher) return batcher;
    throw new TorchError('ERR_TORCH_ARGUMENT', 'Call this function on its Batcher, as in batcher.call(x), or bind it.');
  }

  /** Calls the method with arguments by position. */
  call(...args: Args): Promise<Result> {
    try {
      return Batcher.#of(this).#submit(args, 'call', undefined, Batcher.prototype.call);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Calls the method with arguments by position or by name. An aborted call rejects with the signal's reason. */
  run(request: Readonly<Args> | Named, options?: RunOptions): Promise<Result> {
    try {
      const { target } = Batcher.#of(this).#planCache;
      const { signal, ...wanted } = readRunOptions(target.signature, options);
      if (!wanted.outputs && !wanted.keepOnDevice && wanted.seed === undefined)
        return this.#submit(request, 'run', { signal }, Batcher.prototype.run);
      // A stacked result is reshaped on the host.
      const whenAlone = this.#settings.stack ? { seed: wanted.seed } : wanted;
      const answer = this.#submit(request, 'run', { signal }, Batcher.prototype.run, whenAlone);
      return answer.then((result) => deliver(result, wanted, target.device) as Promise<Result>);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * @internal Like `run`, but a call that is still waiting after that long rejects with ERR_TORCH_QUEUE_FULL,
   * and errors lack the caller's stack.
   */
  async runWithin(request: Readonly<Args> | Named, signal?: AbortSignal, queueTimeoutMs?: number): Promise<Result> {
    return Batcher.#of(this).#submit(request, 'run', { signal, queueTimeoutMs });
  }

  stats(): BatcherStats {
    const schedulers = Batcher.#of(this).#schedulers;
    return this.#counters.read(sumOf(schedulers, ({ queued }) => queued));
  }

  get #schedulers(): Scheduler[] {
    return [this.#scheduler, ...[...this.#ofSteps.values()].map(({ scheduler }) => scheduler)];
  }

  /** @internal What a sequence needs of its batcher. Undefined for any other value. */
  static stepsOf(batcher: unknown): StepBatcher | undefined {
    if (typeof batcher !== 'object' || batcher === null || !(#planCache in batcher)) return undefined;
    return {
      target: batcher.#planCache.target,
      stack: batcher.#settings.stack,
      assertOpen: () => batcher.#assertOpen(),
      intakeOf(target, args) {
        const planCache = PlanCache.for(target, batcher.#settings);
        return { intake: planCache.intake, root: planCache.rootOf(args) };
      },
      submit: (target, args, limits, alone) => batcher.#submitStep(target, args, limits, alone),
    };
  }

  #submitStep(target: BatchTarget, args: Value[], limits: WaitLimits | undefined, alone?: NativeCallOptions) {
    let steps = this.#ofSteps.get(target);
    if (!steps) {
      const planCache = PlanCache.for(target, this.#settings);
      steps = { planCache, scheduler: new Scheduler(planCache, this.#settings, this.#counters) };
      this.#ofSteps.set(target, steps);
      if (this.#closed) void steps.scheduler.drain();
    }
    const { planCache, scheduler } = steps;
    const root = planCache.rootOf(args);
    if (planCache.rules.awaitsArguments) planCache.rules.meetArguments([root]);
    scheduler.assertRoom();
    const bypasses = alone !== undefined || planCache.mustRunNow(root);
    if (bypasses || scheduler.isFree) return scheduler.runNow(root, limits?.signal, !bypasses, alone);
    return scheduler.submit(root, limits);
  }

  #assertOpen(): void {
    if (this.#closed) throw new TorchError('ERR_TORCH_DISPOSED', 'This Batcher was closed. Make a new one.');
  }

  /** Which plans were tried for this method and these rules, which are in use, and why. The text is for people. */
  explain(): string {
    const steps = [...Batcher.#of(this).#ofSteps.values()].map(
      ({ planCache }) => `For sequences: ${planCache.explain()}`,
    );
    return [this.#planCache.explain(), ...steps].join('\n');
  }

  /** Refuses new calls, and resolves when the accepted ones are over. The model stays loaded. */
  async close(): Promise<void> {
    Batcher.#of(this).#closed = true;
    await Promise.all(this.#schedulers.map((scheduler) => scheduler.drain()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Batcher.prototype.close.call(this);
  }

  [inspect.custom](_depth: number, options: InspectOptions): string {
    if (!(#planCache in this)) return 'Batcher';
    const { requests, modelCalls, checkCalls, queued } = this.stats();
    const counts = inspect({ requests, modelCalls, checkCalls, queued }, options);
    return `Batcher(${this.#planCache.target.signature.name}${this.#closed ? ', closed' : ''}) ${counts}`;
  }

  #submit(
    request: unknown,
    style: CallStyle,
    limits: WaitLimits | undefined,
    entry?: (...args: never[]) => unknown,
    whenAlone?: NativeCallOptions,
  ): Promise<Result> {
    const signal = limits?.signal;
    const planCache = this.#planCache;
    const scheduler = this.#scheduler;
    const root = planCache.rootOf(this.#target.check(request, style, this.#settings.stack));
    // This comes after checking the arguments, because a getter among them may have closed the batcher.
    this.#assertOpen();
    signal?.throwIfAborted();
    if (planCache.rules.awaitsArguments) planCache.rules.meetArguments([root]);
    scheduler.assertRoom();
    const bypasses = planCache.mustRunNow(root) || whenAlone?.seed !== undefined;
    if (bypasses || scheduler.isFree) return scheduler.runNow(root, signal, !bypasses, whenAlone) as Promise<Result>;

    const answer = scheduler.submit(root, limits) as Promise<Result>;
    if (!entry) return answer;
    // Even one line of stack costs as much as all else that is done for a request. So it is taken only until calls
    // have kept succeeding. The functions that await a call can be found when it fails, at no cost before.
    const site = this.#linesToRecord-- > 0 ? [new CallSite(entry)] : [];
    return answer.catch((error) => {
      if (signal?.aborted && error === signal.reason) throw error;
      this.#linesToRecord = RECORDED_LINES;
      throw new CallSite().adopt(error, ...site);
    });
  }
}
