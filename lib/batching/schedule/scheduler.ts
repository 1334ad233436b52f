import { onAbort } from '../../support/abort.js';
import { TorchError } from '../../support/errors.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { Chain } from '../../support/linked-list.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { Sequence } from '../../values/tree/value.js';
import type { Planner } from '../plans/plan-cache.js';
import type { Settings } from '../settings/options.js';
import { type BatcherStats, Counters } from '../settings/stats.js';
import type { Backlog } from '../settings/target.js';
import { Execution, hasCode } from './batch-run.js';
import { fail, type Job } from './job.js';
import { type Batch, Queue } from './queue.js';

/** When a caller stops waiting. The timeout spares a call that has started. */
export interface Patience {
  readonly signal?: AbortSignal | undefined;
  readonly queueTimeoutMs?: number | undefined;
}

function disposeAll(held: readonly Tensor[]): void {
  for (const tensor of held) tensor.dispose();
}

/** Decides when requests run: holds the queue, and keeps as many batches running as the model allows. */
export class Scheduler implements Backlog {
  readonly #planner: Planner;
  readonly #settings: Settings;
  readonly #queue: Queue;
  readonly #counters = new Counters();
  /** Jobs whose arrival left a batch with nothing to wait for. Used with maxDelayMs only. */
  readonly #fillers = new Chain<Job>();
  /** The jobs of each running batch that may take more than one model call. */
  readonly #merging = new Set<Job[]>();
  #delayMs: number;
  #timer: NodeJS.Timeout | undefined;
  /** Batches that are running. */
  #lanes = 0;
  /** Calls that could not wait here, and wait in the model's own line. */
  #passing = 0;
  #retained = false;
  #whenIdle: (() => void)[] = [];

  constructor(planner: Planner, settings: Settings) {
    this.#planner = planner;
    this.#settings = settings;
    this.#queue = new Queue(planner, Math.min(settings.maxBatchSize, planner.target.mostRows ?? Infinity));
    this.#delayMs = settings.maxDelayMs;
  }

  get #queued(): number {
    return this.#queue.size + Math.max(this.#passing - this.#planner.target.concurrency, 0);
  }

  stats(): BatcherStats {
    return this.#counters.read(this.#queued);
  }

  /** Whether a call that came now would have nothing to wait for. */
  get isFree(): boolean {
    return this.#queue.size === 0 && this.#delayMs === 0 && this.#lanes < this.#planner.target.concurrency;
  }

  assertRoom(): void {
    const { maxQueueSize } = this.#settings;
    if (this.#queued < maxQueueSize) return;
    const message = `The batcher's queue is full (${maxQueueSize} waiting). Try again later, or raise maxQueueSize.`;
    throw new TorchError('ERR_TORCH_QUEUE_FULL', message);
  }

  /** Hands a request to the model now, unmerged. With `inLane`, later calls gather behind it. */
  runNow(root: Sequence, signal: AbortSignal | undefined, inLane: boolean): Promise<unknown> {
    const { target, intake, budget } = this.#planner;
    // A model can turn out to have state while calls wait, and those came first.
    if (target.stateful) this.handOver();
    const held: Tensor[] = [];
    const start = performance.now();
    let running: Promise<unknown>;
    try {
      running = target.run((this.#settings.stack ? intake.admit(root, held) : root).items, signal);
    } finally {
      disposeAll(held);
    }
    this.#counters.requests++;
    if (inLane) this.#lanes++;
    else this.#passing++;
    const finish = () => {
      const ms = performance.now() - start;
      this.#counters.modelCall(1, ms);
      budget.ran(1, ms);
      if (inLane) this.#lanes--;
      else this.#passing--;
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

  /** Copies a request and queues it. Call `pump` afterwards. */
  enqueue(root: Sequence, resolve: Job['resolve'], reject: Job['reject']): Job {
    const held: Tensor[] = [];
    try {
      const copy = this.#planner.intake.admit(root, held);
      const job = {
        root: copy,
        held,
        arrived: 0,
        resolve,
        reject,
        ticket: undefined,
        settled: false,
        successor: undefined,
        alone: undefined,
      };
      this.#queue.add(job);
      // After that, since widening a method for its first request can take longer than maxDelayMs.
      job.arrived = performance.now();
      if (this.#delayMs > 0 && this.#queue.leaderIfFull(job)) this.#fillers.add(job);
      this.#counters.requests++;
      if (!this.#retained) this.#planner.target.retain(this);
      this.#retained = true;
      return job;
    } catch (error) {
      disposeAll(held);
      throw error;
    }
  }

  /** Like `enqueue`, for a job that may be withdrawn. */
  enqueueUntil({ signal, queueTimeoutMs }: Patience, root: Sequence, resolve: Job['resolve'], reject: Job['reject']) {
    const andStop = (settle: (value: unknown) => void) => (value: unknown) => {
      stopListening?.();
      clearTimeout(timer);
      settle(value);
    };
    const giveUp = (reason: unknown) => {
      this.withdraw(job, reason);
      // Not at once: a signal's other calls must be withdrawn before any can start.
      queueMicrotask(() => this.pump());
    };
    const timeOut = () => {
      if (!job.ticket) return;
      giveUp(new TorchError('ERR_TORCH_QUEUE_FULL', `The request timed out in the queue after ${queueTimeoutMs} ms.`));
    };
    const job = this.enqueue(root, andStop(resolve), andStop(reject));
    const stopListening = signal && onAbort(signal, () => giveUp(signal.reason));
    const timer =
      queueTimeoutMs === undefined ? undefined : setTimeout(timeOut, Math.min(queueTimeoutMs, MAX_TIMER_MS));
  }

  /** Rejects a job. One that is already in a running batch only has its answer thrown away. */
  withdraw(job: Job, reason: unknown): void {
    if (this.#queue.remove(job)) disposeAll(job.held);
    fail(job.successor ?? job, reason);
  }

  /** Starts whatever can start. */
  pump(): void {
    const { target } = this.#planner;
    if (target.stateful) this.handOver();
    while (this.#lanes < target.concurrency) {
      const leader = this.#nextLeader();
      if (!leader) break;
      void this.#execute(this.#queue.take(leader));
    }
    if (this.#queue.size > 0) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    while (this.#fillers.first) this.#fillers.remove(this.#fillers.first);
    if (this.#lanes > 0) return;
    if (this.#retained) target.release(this);
    this.#retained = false;
    if (this.#passing === 0 && this.#whenIdle.length > 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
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
    for (let link = this.#fillers.first; link; link = this.#fillers.first) {
      const leader = this.#queue.leaderIfFull(link.item);
      if (leader) return waitMs > 0 ? leader : oldest;
      this.#fillers.remove(link);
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
    this.#lanes++;
    const jobs = batch.jobs.slice();
    if (jobs.length > 1) this.#merging.add(jobs);
    this.#countWait(jobs);
    const requeue = (again: readonly Job[]): Batch[] => {
      for (const job of again) this.#queue.add(job);
      const batches = again.flatMap((job) => (job.ticket ? [this.#queue.take(job)] : []));
      const known = new Set(again);
      const recruits = batches.flatMap((each) => each.jobs).filter((job) => !known.has(job));
      this.#countWait(recruits);
      for (const job of recruits) jobs.push(job);
      return batches;
    };
    try {
      await new Execution(this.#planner, this.#counters, requeue).run(batch);
    } catch (error) {
      for (const job of jobs) fail(job, error);
      if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) this.#rejectQueued(error);
    }
    this.#merging.delete(jobs);
    for (const { held } of jobs) disposeAll(held);
    this.#lanes--;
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
