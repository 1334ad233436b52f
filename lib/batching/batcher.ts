import { type InspectOptions, inspect } from 'node:util';
import type { NativeCallOptions } from '../bridge/addon.js';
import { CallSite } from '../support/call-site.js';
import { TorchError } from '../support/errors.js';
import type { CallStyle } from '../values/check/suggestions.js';
import { deliver } from './deliver.js';
import { PlanCache } from './plans/plan-cache.js';
import { Scheduler, type WaitLimits } from './schedule/scheduler.js';
import { readBatcherOptions } from './settings/options.js';
import type { RunOptions } from './settings/run-options.js';
import { readRunOptions } from './settings/run-options.js';
import type { BatcherStats } from './settings/stats.js';
import type { BatchTarget } from './settings/target.js';

const RECORDED_LINES = 1000;

/** Lets concurrent calls share model calls, without changing their answers. Make one with `batcher()`. */
export class Batcher<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly #planCache: PlanCache;
  readonly #scheduler: Scheduler;
  readonly #stack: boolean;
  #closed = false;
  #linesToRecord = RECORDED_LINES;

  /** @internal */
  constructor(target: BatchTarget, options: unknown) {
    if (typeof target?.check !== 'function') {
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Make a Batcher with model.batcher(options).');
    }
    const settings = readBatcherOptions(options);
    this.#planCache = PlanCache.for(target, settings);
    this.#scheduler = new Scheduler(this.#planCache, settings);
    this.#stack = settings.stack;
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
      if (!wanted.outputs && !wanted.keepOnDevice)
        return this.#submit(request, 'run', { signal }, Batcher.prototype.run);
      // A stacked result is reshaped on the host.
      const whenAlone = this.#stack ? undefined : wanted;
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
    return Batcher.#of(this).#scheduler.stats();
  }

  /** Which plans were tried for this method and these rules, which are in use, and why. The text is for people. */
  explain(): string {
    return Batcher.#of(this).#planCache.explain();
  }

  /** Refuses new calls, and resolves when the accepted ones are over. The model stays loaded. */
  async close(): Promise<void> {
    Batcher.#of(this).#closed = true;
    await this.#scheduler.drain();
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
    const root = planCache.rootOf(planCache.target.check(request, style, this.#stack));
    // This comes after checking the arguments, because a getter among them may have closed the batcher.
    if (this.#closed) throw new TorchError('ERR_TORCH_DISPOSED', 'This Batcher was closed. Make a new one.');
    signal?.throwIfAborted();
    if (planCache.rules.awaitsArguments) planCache.rules.meetArguments([root]);
    scheduler.assertRoom();
    const bypasses = planCache.mustRunNow(root);
    if (bypasses || scheduler.isFree) return scheduler.runNow(root, signal, !bypasses, whenAlone) as Promise<Result>;

    const answer = new Promise<Result>((resolve, reject) => {
      if (limits) scheduler.enqueueUntil(limits, root, resolve as (result: unknown) => void, reject);
      else scheduler.enqueue(root, resolve as (result: unknown) => void, reject);
      scheduler.pump();
    });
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
