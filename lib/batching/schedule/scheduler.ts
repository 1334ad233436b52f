import type { NativeCallOptions } from '../../bridge/addon.js';
import { onAbort } from '../../support/abort.js';
import { hasCode, TorchError } from '../../support/errors.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList } from '../../values/tree/value.js';
import type { Intake } from '../intake/intake.js';
import type { Settings } from '../settings/options.js';
import { Counters } from '../settings/stats.js';
import type { Backlog, BatchTarget } from '../settings/target.js';
import { Dispatcher } from './dispatcher.js';
import { fail, type Job } from './job.js';
import { Queue } from './queue.js';

/** When a caller stops waiting. The timeout does not apply to a call that has started. */
export interface WaitLimits {
  readonly signal?: AbortSignal | undefined;
  readonly queueTimeoutMs?: number | undefined;
}

/** A way to run a group other than in lockstep. It may take several model calls. */
export interface GroupStrategy {
  /** Once `isWanted` returns false, the jobs have been run in another way, and this must not run them again. */
  run(jobs: readonly Job[], dispatcher: Dispatcher, isWanted: () => boolean): Promise<void>;
}

/** What is to be scheduled. */
export interface Workload {
  readonly target: BatchTarget;
  readonly intake: Intake;
  readonly joiner?: GroupStrategy | undefined;
}

function disposeAll(held: readonly Tensor[]): void {
  for (const tensor of held) tensor.dispose();
}

/** Decides when requests run: holds the queue, and keeps as many groups running as the model allows. */
export class Scheduler implements Backlog {
  readonly #target: BatchTarget;
  readonly #intake: Intake;
  readonly #joiner: GroupStrategy | undefined;
  readonly #settings: Settings;
  readonly #counters: Counters;
  readonly #dispatcher: Dispatcher;
  readonly #queue: Queue;
  /** The running groups that may take more than one model call. */
  readonly #joining = new Set<readonly Job[]>();
  #delayMs: number;
  #timer: NodeJS.Timeout | undefined;
  #runningGroups = 0;
  /** Calls that skipped this queue, because they write state or hold an object, and wait in the addon's instead. */
  #bypassing = 0;
  /** The times at which the latest bypassing calls ended. */
  readonly #bypassEnds: number[] = [];
  #retained = false;
  #whenIdle: (() => void)[] = [];

  constructor({ target, intake, joiner }: Workload, settings: Settings, counters = new Counters()) {
    this.#target = target;
    this.#intake = intake;
    this.#joiner = joiner;
    this.#settings = settings;
    this.#counters = counters;
    this.#dispatcher = new Dispatcher(target, intake, counters);
    this.#queue = new Queue(target.hasGraph || joiner ? settings.maxBatchSize : 1);
    this.#delayMs = settings.maxDelayMs;
  }

  get queued(): number {
    return this.#queue.size + Math.max(this.#bypassing - this.#target.concurrency, 0);
  }

  /** Starts a request, or queues it. Throws if the queue is full. */
  submit(root: ItemList, limits: WaitLimits | undefined, options: NativeCallOptions | undefined): Promise<unknown> {
    const { maxQueueSize } = this.#settings;
    if (this.queued >= maxQueueSize) {
      const message = `The batcher's queue is full (${maxQueueSize} waiting). Try again later, or raise maxQueueSize.`;
      throw new TorchError('ERR_TORCH_QUEUE_FULL', message);
    }
    if (this.mustBypass(root, options)) return this.runNow(root, limits?.signal, false, options);
    if (this.isFree) return this.runNow(root, limits?.signal, true, options);
    return new Promise((resolve, reject) => {
      if (limits) this.#enqueueUntil(limits, root, resolve, reject, options);
      else this.enqueue(root, resolve, reject, options);
      this.#pump();
    });
  }

  /** Whether a call that came now would have nothing to wait for. */
  get isFree(): boolean {
    return this.#queue.size === 0 && this.#delayMs === 0 && this.#runningGroups < this.#target.concurrency;
  }

  /**
   * Whether a call must skip the queue. Calls that write state must keep their order, a class instance cannot be copied
   * in order to wait, and a joined call cannot give each request its own seed.
   */
  mustBypass(root: ItemList, options?: NativeCallOptions): boolean {
    return (
      this.#target.stateful ||
      this.#intake.holdsObject(root) ||
      (this.#joiner !== undefined && options?.seed !== undefined)
    );
  }

  /** Hands a request to the model now, by itself. With `asGroup` it counts as a running group, so later calls queue. */
  runNow(
    root: ItemList,
    signal: AbortSignal | undefined,
    asGroup: boolean,
    options?: NativeCallOptions,
  ): Promise<unknown> {
    // A method can turn out to write state while calls are queued, and the queued calls must run first.
    if (this.#target.stateful) this.flush();
    const held: Tensor[] = [];
    const start = performance.now();
    let running: Promise<unknown>;
    try {
      running = this.#target.run((this.#settings.stack ? this.#intake.admit(root, held) : root).items, signal, options);
    } finally {
      disposeAll(held);
    }
    this.#counters.requests++;
    if (asGroup) this.#runningGroups++;
    else this.#bypassing++;
    const finish = () => {
      this.#counters.modelCall(1, asGroup ? performance.now() - start : this.#runTimeOfBypass(start));
      if (asGroup) this.#runningGroups--;
      else this.#bypassing--;
      this.#pump();
    };
    return running.then(
      (result) => {
        finish();
        return this.#intake.answer(result);
      },
      (error) => {
        if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) this.#rejectQueued(error);
        finish();
        throw error;
      },
    );
  }

  /** The run time of a bypassing call, without its wait in the addon for an earlier call to free a slot. */
  #runTimeOfBypass(start: number): number {
    const { stateful, concurrency } = this.#target;
    const now = performance.now();
    const mustWait = this.#bypassEnds.push(now) > (stateful ? 1 : concurrency);
    const began = Math.max(start, mustWait ? (this.#bypassEnds.shift() as number) : 0);
    this.#counters.queueMs += began - start;
    return now - began;
  }

  /** Copies a request and queues it. Nothing starts before the next `submit` or `drain`. */
  enqueue(
    given: ItemList,
    resolve: Job['resolve'],
    reject: Job['reject'],
    options?: NativeCallOptions,
    signal?: AbortSignal,
  ): Job {
    const held: Tensor[] = [];
    try {
      const root = this.#intake.admit(given, held);
      const rows = this.#intake.rowsOf(root);
      const arrived = performance.now();
      const job: Job = {
        root,
        args: root.items,
        options,
        signal,
        rows,
        held,
        arrived,
        resolve,
        reject,
        link: undefined,
        settled: false,
      };
      this.#queue.add(job);
      this.#counters.requests++;
      if (!this.#retained) this.#target.retain(this);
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
    options: NativeCallOptions | undefined,
  ) {
    const andStop = (settle: (value: unknown) => void) => (value: unknown) => {
      stopListening?.();
      clearTimeout(timer);
      settle(value);
    };
    const giveUp = (reason: unknown) => {
      this.withdraw(job, reason);
      // Deferred, so that every call which shares this signal is withdrawn before the next group starts.
      queueMicrotask(() => this.#pump());
    };
    const timeOut = () => {
      if (!job.link) return;
      giveUp(new TorchError('ERR_TORCH_QUEUE_FULL', `The request timed out in the queue after ${queueTimeoutMs} ms.`));
    };
    const job = this.enqueue(root, andStop(resolve), andStop(reject), options, signal);
    const stopListening = signal && onAbort(signal, () => giveUp(signal.reason));
    const timer =
      queueTimeoutMs === undefined ? undefined : setTimeout(timeOut, Math.min(queueTimeoutMs, MAX_TIMER_MS));
  }

  /** Rejects a job. One that is already in a running group has its answer thrown away. */
  withdraw(job: Job, reason: unknown): void {
    if (this.#queue.remove(job)) disposeAll(job.held);
    fail(job, reason);
  }

  /** Stops waiting for groups to fill, and resolves when every accepted call is over. */
  drain(): Promise<void> {
    this.#delayMs = 0;
    return new Promise((resolve) => {
      this.#whenIdle.push(resolve);
      this.#pump();
    });
  }

  /**
   * Hands every unanswered job to the model, in order. That includes jobs that are being joined, because a later check
   * or retry of theirs would see the new state.
   */
  flush(): void {
    const unanswered = [...this.#joining].flat().filter(({ settled }) => !settled);
    this.#joining.clear();
    if (unanswered.length > 0) void this.#execute(unanswered, undefined);
    while (this.#queue.size > 0) void this.#execute(this.#takeGroup(), undefined);
  }

  /** Starts whatever can start. */
  #pump(): void {
    const { stateful, concurrency, carried } = this.#target;
    if (stateful) this.flush();
    while (this.#runningGroups < concurrency && this.#isDue()) void this.#execute(this.#takeGroup(), this.#joiner);
    // A step costs the event loop about as long as a small model takes to run it. To overlap the two, one extra group
    // is sent to wait in the addon, but only a full one, which could not grow by waiting here.
    if (carried && this.#runningGroups === concurrency && this.#queue.isFull)
      void this.#execute(this.#takeGroup(), this.#joiner);
    if (this.#queue.size > 0) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#runningGroups > 0) return;
    if (this.#retained) this.#target.release(this);
    this.#retained = false;
    if (this.#bypassing === 0 && this.#whenIdle.length > 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  /** Whether a group should start now. If the oldest job's delay has not yet passed, this sets a timer. */
  #isDue(): boolean {
    const { oldest, isFull } = this.#queue;
    if (!oldest || this.#delayMs === 0 || isFull) return oldest !== undefined;
    const waitMs = oldest.arrived + this.#delayMs - performance.now();
    if (waitMs <= 0) return true;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#pump();
    }, Math.ceil(waitMs));
    return false;
  }

  #takeGroup(): Job[] {
    const jobs = this.#queue.take();
    const now = performance.now();
    for (const { arrived } of jobs) this.#counters.queueMs += now - arrived;
    return jobs;
  }

  async #execute(jobs: readonly Job[], joiner: GroupStrategy | undefined): Promise<void> {
    this.#runningGroups++;
    try {
      if (joiner && jobs.length > 1) {
        this.#joining.add(jobs);
        await joiner.run(jobs, this.#dispatcher, () => this.#joining.has(jobs));
      } else {
        await this.#dispatcher.run(jobs);
      }
    } catch (error) {
      for (const job of jobs) fail(job, error);
      if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) this.#rejectQueued(error);
    }
    this.#joining.delete(jobs);
    for (const { held } of jobs) if (held.length > 0) disposeAll(held.splice(0));
    // Let callers that call again at once form a group. Otherwise the first would find the model free and run alone.
    if (jobs.length > 1 && this.#queue.size === 0) await new Promise((resolve) => process.nextTick(resolve));
    this.#runningGroups--;
    this.#pump();
  }

  #rejectQueued(error: unknown): void {
    for (let job = this.#queue.oldest; job; job = this.#queue.oldest) this.withdraw(job, error);
  }
}
