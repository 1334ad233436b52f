import { type InspectOptions, inspect } from 'node:util';
import type { NativeCallOptions } from '../bridge/addon.js';
import { CallSite } from '../support/call-site.js';
import { TorchError } from '../support/errors.js';
import { getOrInsert } from '../support/objects.js';
import type { CallStyle } from '../values/check/suggestions.js';
import type { Value } from '../values/tree/value.js';
import { deliver } from './deliver.js';
import { Intake } from './intake/intake.js';
import { Scheduler, type WaitLimits } from './schedule/scheduler.js';
import { readBatcherOptions, type Settings } from './settings/options.js';
import { type RunOptions, readRunOptions } from './settings/run-options.js';
import { type BatcherStats, Counters } from './settings/stats.js';
import type { BatchTarget, CheckingTarget } from './settings/target.js';
import { BatchSetup } from './setup.js';

const CALL_SITES_TO_RECORD = 1000;

/** @internal */
export interface StepBatcher {
  /** The method that it was made for. */
  readonly target: BatchTarget;
  readonly stack: boolean;
  assertOpen(): void;
  /** The intake that adds the batch axis, for a step that skips the queue. */
  intakeOf(steps: BatchTarget): Intake;
  /** `steps` is the method as sequences call it, and `args` have been checked. */
  submit(
    steps: BatchTarget,
    args: Value[],
    limits: WaitLimits | undefined,
    options: NativeCallOptions,
  ): Promise<unknown>;
}

/** Lets concurrent calls share the model's work, without changing their answers. Make one with `batcher()`. */
export class Batcher<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly #setup: BatchSetup;
  readonly #scheduler: Scheduler;
  readonly #settings: Settings;
  readonly #counters = new Counters();
  /** The steps of sequences have their own queues, one for each set of carry paths. */
  readonly #stepQueues = new Map<BatchTarget, { readonly intake: Intake; readonly scheduler: Scheduler }>();
  #closed = false;
  #callSitesToRecord = CALL_SITES_TO_RECORD;

  /** @internal */
  constructor(target: CheckingTarget, options: unknown) {
    if (typeof target?.check !== 'function') {
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Make a Batcher with model.batcher(options).');
    }
    const settings = readBatcherOptions(options);
    this.#setup = BatchSetup.for(target, settings);
    this.#scheduler = new Scheduler(this.#setup, settings, this.#counters);
    this.#settings = settings;
  }

  static #of<A extends unknown[], R, N>(batcher: Batcher<A, R, N>): Batcher<A, R, N> {
    if (typeof batcher === 'object' && batcher !== null && #setup in batcher) return batcher;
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
      const { target } = Batcher.#of(this).#setup;
      const { signal, ...wanted } = readRunOptions(target.signature, options);
      if (!wanted.outputs && !wanted.keepOnDevice && wanted.seed === undefined)
        return this.#submit(request, 'run', { signal }, Batcher.prototype.run);
      // A stacked or joined result is reshaped or split on the host, so `deliver` applies the other options afterwards.
      const native = this.#settings.stack || this.#setup.joiner ? { seed: wanted.seed } : wanted;
      const answer = this.#submit(request, 'run', { signal }, Batcher.prototype.run, native);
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
    return this.#counters.read(schedulers.reduce((sum, { queued }) => sum + queued, 0));
  }

  get #schedulers(): Scheduler[] {
    return [this.#scheduler, ...[...this.#stepQueues.values()].map(({ scheduler }) => scheduler)];
  }

  /** @internal The interface that a sequence uses. Returns undefined if `batcher` is not a Batcher. */
  static stepsOf(batcher: unknown): StepBatcher | undefined {
    if (typeof batcher !== 'object' || batcher === null || !(#setup in batcher)) return undefined;
    return {
      target: batcher.#setup.target,
      stack: batcher.#settings.stack,
      assertOpen: () => batcher.#assertOpen(),
      intakeOf: (steps) => batcher.#queueOf(steps).intake,
      submit(steps, args, limits, options) {
        const { intake, scheduler } = batcher.#queueOf(steps);
        const root = intake.rootOf(args);
        intake.rules.assertMatchArguments([root]);
        return scheduler.submit(root, limits, options);
      },
    };
  }

  /** Steps always run in lockstep, since a joined call could not give each its own state. */
  #queueOf(steps: BatchTarget) {
    return getOrInsert(this.#stepQueues, steps, () => {
      const intake = new Intake(steps, this.#settings);
      const scheduler = new Scheduler({ target: steps, intake }, this.#settings, this.#counters);
      if (this.#closed) void scheduler.drain();
      return { intake, scheduler };
    });
  }

  #assertOpen(): void {
    if (this.#closed) throw new TorchError('ERR_TORCH_DISPOSED', 'This Batcher was closed. Make a new one.');
  }

  /** Which layers of this method were shared so far, and which operators ran separately and why. Not for parsing. */
  explain(): string {
    return Batcher.#of(this).#setup.explain();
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
    if (!(#setup in this)) return 'Batcher';
    const { requests, modelCalls, checkCalls, queued } = this.stats();
    const counts = inspect({ requests, modelCalls, checkCalls, queued }, options);
    return `Batcher(${this.#setup.target.signature.name}${this.#closed ? ', closed' : ''}) ${counts}`;
  }

  #submit(
    request: unknown,
    style: CallStyle,
    limits: WaitLimits | undefined,
    entry?: (...args: never[]) => unknown,
    options?: NativeCallOptions,
  ): Promise<Result> {
    const signal = limits?.signal;
    const { target, intake } = this.#setup;
    const scheduler = this.#scheduler;
    const root = intake.rootOf(target.check(request, style, this.#settings.stack));
    // This comes after checking the arguments, because a getter among them may have closed the batcher.
    this.#assertOpen();
    signal?.throwIfAborted();
    intake.rules.assertMatchArguments([root]);
    const waits = !scheduler.isFree && !scheduler.mustBypass(root, options);
    const answer = scheduler.submit(root, limits, options) as Promise<Result>;
    if (waits && scheduler.queued > 1) this.#setup.warnIfNotJoined(this.#settings);
    if (!entry || !waits) return answer;
    // Capturing even one stack frame costs as much as the rest of a request's handling, so it stops after a run of
    // calls without a failure. The async functions that await a call are found when the call fails, at no earlier cost.
    const site = this.#callSitesToRecord-- > 0 ? [new CallSite(entry)] : [];
    return answer.catch((error) => {
      if (signal?.aborted && error === signal.reason) throw error;
      this.#callSitesToRecord = CALL_SITES_TO_RECORD;
      throw new CallSite().adopt(error, ...site);
    });
  }
}
