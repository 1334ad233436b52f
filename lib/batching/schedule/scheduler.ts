import type { NativeCallOptions } from '../../bridge/addon.js';
import { onAbort } from '../../support/abort.js';
import { hasCode, TorchError } from '../../support/errors.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { LinkedList } from '../../support/linked-list.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList } from '../../values/tree/value.js';
import type { PlanCache } from '../plans/plan-cache.js';
import type { Settings } from '../settings/options.js';
import { Counters } from '../settings/stats.js';
import type { Backlog } from '../settings/target.js';
import { BatchRun } from './batch-run.js';
import { fail, type Job } from './job.js';
import { type Batch, Queue } from './queue.js';

/** When a caller stops waiting. The timeout spares a call that has started. */
export interface WaitLimits {
  readonly signal?: AbortSignal | undefined;
  readonly queueTimeoutMs?: number | undefined;
}

function disposeAll(held: readonly Tensor[]): void {
  for (const tensor of held) tensor.dispose();
}

/** Decides when requests run: holds the queue, and keeps as many batches running as the model allows. */
export class Scheduler implements Backlog {
  readonly #planCache: PlanCache;
  readonly #settings: Settings;
  readonly #queue: Queue;
  readonly #counters: Counters;
  /** With maxDelayMs, the jobs that made a batch full, which then need not wait out the delay. */
  readonly #fullBatchLeaders = new LinkedList<Job>();
  /** The jobs of each running batch that may take more than one model call. */
  readonly #merging = new Set<Job[]>();
  #delayMs: number;
  #timer: NodeJS.Timeout | undefined;
  /** Batches that are running. */
  #runningBatches = 0;
  /** Calls that skipped this queue, because they write state or hold an object, and wait in the addon's instead. */
  #bypassing = 0;
  /** When the latest of those ended. */
  readonly #bypassEnds: number[] = [];
  #retained = false;
  #whenIdle: (() => void)[] = [];

  constructor(planCache: PlanCache, settings: Settings, counters = new Counters()) {
    this.#counters = counters;
    this.#planCache = planCache;
    this.#settings = settings;
    this.#queue = new Queue(
      planCache,
      Math.min(settings.maxBatchSize, planCache.target.maxRows ?? Infinity),
      settings.maxPadding,
    );
    this.#delayMs = settings.maxDelayMs;
  }

  get queued(): number {
    return this.#queue.size + Math.max(this.#bypassing - this.#planCache.target.concurrency, 0);
  }

  /** Whether a call that came now would have nothing to wait for. */
  get isFree(): boolean {
    return this.#queue.size === 0 && this.#delayMs === 0 && this.#runningBatches < this.#planCache.target.concurrency;
  }

  assertRoom(): void {
    const { maxQueueSize } = this.#settings;
    if (this.queued < maxQueueSize) return;
    const message = `The batcher's queue is full (${maxQueueSize} waiting). Try again later, or raise maxQueueSize.`;
    throw new TorchError('ERR_TORCH_QUEUE_FULL', message);
  }

  /** Hands a request to the model now, unmerged. With `asBatch`, later calls gather behind it. */
  runNow(
    root: ItemList,
    signal: AbortSignal | undefined,
    asBatch: boolean,
    options?: NativeCallOptions,
  ): Promise<unknown> {
    const { target, intake, budget } = this.#planCache;
    // A model can turn out to have state while calls wait, and those came first.
    if (target.stateful) this.handOver();
    const held: Tensor[] = [];
    const start = performance.now();
    let running: Promise<unknown>;
    try {
      running = target.run((this.#settings.stack ? intake.admit(root, held) : root).items, signal, options);
    } finally {
      disposeAll(held);
    }
    this.#counters.requests++;
    if (asBatch) this.#runningBatches++;
    else this.#bypassing++;
    const finish = () => {
      const ms = asBatch ? performance.now() - start : this.#runTimeOfBypass(start);
      this.#counters.modelCall(1, ms);
      budget.ran(1, ms);
      if (asBatch) this.#runningBatches--;
      else this.#bypassing--;
      this.pump();
    };
    return running.then(
      (result) => {
        finish();
        return intake.answer(result);
      },
      (error) => {
        if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) this.#rejectQueued(error);
        finish();
        throw error;
      },
    );
  }

  /** A call that skipped this queue waited in the addon's, until as many calls had ended as can run at once. */
  #runTimeOfBypass(start: number): number {
    const { stateful, concurrency } = this.#planCache.target;
    const now = performance.now();
    const mustWait = this.#bypassEnds.push(now) > (stateful ? 1 : concurrency);
    const began = Math.max(start, mustWait ? (this.#bypassEnds.shift() as number) : 0);
    this.#counters.queueMs += began - start;
    return now - began;
  }

  /** Queues a request, and starts what can start. */
  submit(root: ItemList, limits: WaitLimits | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (limits) this.#enqueueUntil(limits, root, resolve, reject);
      else this.enqueue(root, resolve, reject);
      this.pump();
    });
  }

  /** Copies a request and queues it. Call `pump` afterwards. */
  enqueue(root: ItemList, resolve: Job['resolve'], reject: Job['reject']): Job {
    const held: Tensor[] = [];
    try {
      const copy = this.#planCache.intake.admit(root, held);
      const job = {
        root: copy,
        held,
        arrived: 0,
        signal: undefined,
        resolve,
        reject,
        position: undefined,
        settled: false,
        successor: undefined,
        alone: undefined,
      };
      this.#queue.add(job);
      // The delay starts only now: adding the first request may have compiled a widened method, which can outlast
      // maxDelayMs.
      job.arrived = performance.now();
      if (this.#delayMs > 0 && this.#queue.leaderIfFull(job)) this.#fullBatchLeaders.add(job);
      this.#counters.requests++;
      if (!this.#retained) this.#planCache.target.retain(this);
      this.#retained = true;
      return job;
    } catch (error) {
      disposeAll(held);
      throw error;
    }
  }

  /** Like `enqueue`, for a job that may be withdrawn. */
  #enqueueUntil(
    { signal, queueTimeoutMs }: WaitLimits,
    root: ItemList,
    resolve: Job['resolve'],
    reject: Job['reject'],
  ) {
    const andStop = (settle: (value: unknown) => void) => (value: unknown) => {
      stopListening?.();
      clearTimeout(timer);
      settle(value);
    };
    const giveUp = (reason: unknown) => {
      this.withdraw(job, reason);
      // Later, so that every call which shares this signal is withdrawn before the next batch starts.
      queueMicrotask(() => this.pump());
    };
    const timeOut = () => {
      if (!job.position) return;
      giveUp(new TorchError('ERR_TORCH_QUEUE_FULL', `The request timed out in the queue after ${queueTimeoutMs} ms.`));
    };
    const job = this.enqueue(root, andStop(resolve), andStop(reject));
    job.signal = signal;
    const stopListening = signal && onAbort(signal, () => giveUp(signal.reason));
    const timer =
      queueTimeoutMs === undefined ? undefined : setTimeout(timeOut, Math.min(queueTimeoutMs, MAX_TIMER_MS));
  }

  /** Rejects a job. One that is already in a running batch has its answer thrown away. */
  withdraw(job: Job, reason: unknown): void {
    if (this.#queue.remove(job)) disposeAll(job.held);
    fail(job.successor ?? job, reason);
  }

  /** Starts whatever can start. */
  pump(): void {
    const { target } = this.#planCache;
    if (target.stateful) this.handOver();
    while (this.#runningBatches < target.concurrency) {
      const leader = this.#nextLeader();
      if (!leader) break;
      void this.#execute(this.#queue.take(leader));
    }
    this.#runAhead();
    if (this.#queue.size > 0) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    while (this.#fullBatchLeaders.first) this.#fullBatchLeaders.remove(this.#fullBatchLeaders.first);
    if (this.#runningBatches > 0) return;
    if (this.#retained) target.release(this);
    this.#retained = false;
    if (this.#bypassing === 0 && this.#whenIdle.length > 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  /**
   * Steps cost the event loop about as much as a small model takes, and the two would take turns. So one more batch waits
   * in the addon, if it is full and so has nothing to gain here.
   */
  #runAhead(): void {
    const { concurrency, statePlaces } = this.#planCache.target;
    const { oldest } = this.#queue;
    if (!statePlaces || !oldest || this.#runningBatches !== concurrency) return;
    if (this.#queue.leaderIfFull(oldest) === oldest) void this.#execute(this.#queue.take(oldest));
  }

  /** Stops waiting for company, and resolves when every accepted call is over. */
  drain(): Promise<void> {
    this.#delayMs = 0;
    return new Promise((resolve) => {
      this.#whenIdle.push(resolve);
      this.pump();
    });
  }

  #nextLeader(): Job | undefined {
    const { oldest } = this.#queue;
    if (!oldest || this.#delayMs === 0) return oldest;
    const waitMs = oldest.arrived + this.#delayMs - performance.now();
    for (let link = this.#fullBatchLeaders.first; link; link = this.#fullBatchLeaders.first) {
      const leader = this.#queue.leaderIfFull(link.item);
      if (leader) return waitMs > 0 ? leader : oldest;
      this.#fullBatchLeaders.remove(link);
    }
    if (waitMs <= 0) return oldest;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.pump();
    }, Math.ceil(waitMs));
    return undefined;
  }

  /**
   * Hands every unanswered job to the model, alone and in order. That includes those of a running batch, which may
   * yet need a check or a retry: by then the state would be the new one.
   */
  handOver(): void {
    const jobs: Job[] = [];
    for (const job of [...this.#merging].flat().filter(({ settled }) => !settled)) {
      job.successor = { ...job, held: [], arrived: performance.now(), alone: undefined };
      job.settled = true;
      jobs.push(job.successor);
    }
    this.#merging.clear();
    for (let job = this.#queue.oldest; job; job = this.#queue.oldest) {
      this.#queue.remove(job);
      jobs.push(job);
    }
    for (const job of jobs) void this.#execute({ jobs: [job], entries: [] });
  }

  async #execute(batch: Batch): Promise<void> {
    this.#runningBatches++;
    const jobs = batch.jobs.slice();
    if (jobs.length > 1) this.#merging.add(jobs);
    this.#countWait(jobs);
    const requeue = (again: readonly Job[]): Batch[] => {
      for (const job of again) this.#queue.add(job);
      const batches = again.flatMap((job) => (job.position ? [this.#queue.take(job)] : []));
      const known = new Set(again);
      const recruits = batches.flatMap((each) => each.jobs).filter((job) => !known.has(job));
      this.#countWait(recruits);
      for (const job of recruits) jobs.push(job);
      return batches;
    };
    try {
      await new BatchRun(this.#planCache, this.#counters, jobs, requeue).run(batch);
    } catch (error) {
      for (const job of jobs) fail(job, error);
      if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) this.#rejectQueued(error);
    }
    this.#merging.delete(jobs);
    for (const { held } of jobs) disposeAll(held);
    // Callers that come straight back should gather again. Otherwise the first finds the model free, and runs alone.
    if (jobs.length > 1 && this.#queue.size === 0) await new Promise((resolve) => process.nextTick(resolve));
    this.#runningBatches--;
    this.pump();
  }

  #countWait(jobs: readonly Job[]): void {
    const now = performance.now();
    for (const { arrived } of jobs) this.#counters.queueMs += now - arrived;
  }

  #rejectQueued(error: unknown): void {
    for (let job = this.#queue.oldest; job; job = this.#queue.oldest) this.withdraw(job, error);
  }
}
