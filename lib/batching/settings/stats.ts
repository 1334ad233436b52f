/** Totals since the batcher was made, except `queued`. */
export interface BatcherStats {
  /** Calls that were accepted. */
  requests: number;
  /** Groups of requests that ran, including groups of one. */
  modelCalls: number;
  /** Runs of the model made only to compare joined answers with single ones. Lockstep makes none. */
  checkCalls: number;
  /** Calls that are waiting now. */
  queued: number;
  /** How many model calls served each number of requests. */
  batchSizes: Record<number, number>;
  /** Time that requests spent waiting, summed over requests. */
  queueMs: number;
  /** Time in model calls. */
  runMs: number;
  /** Time in check calls. */
  checkMs: number;
}

/** @internal */
export class Counters {
  requests = 0;
  queueMs = 0;
  readonly #calls = { modelCalls: 0, checkCalls: 0, runMs: 0, checkMs: 0 };
  readonly #batchSizes: Record<number, number> = {};

  modelCall(requests: number, ms: number): void {
    this.#calls.modelCalls++;
    this.#calls.runMs += ms;
    this.#batchSizes[requests] = (this.#batchSizes[requests] ?? 0) + 1;
  }

  checkCall(ms: number): void {
    this.#calls.checkCalls++;
    this.#calls.checkMs += ms;
  }

  read(queued: number): BatcherStats {
    const { requests, queueMs } = this;
    return { requests, queued, queueMs, ...this.#calls, batchSizes: { ...this.#batchSizes } };
  }
}

/** @internal */
export function totalOf(all: readonly BatcherStats[]): BatcherStats {
  const total = new Counters().read(0);
  for (const each of all) {
    for (const name of Object.keys(total) as (keyof BatcherStats)[])
      if (name !== 'batchSizes') total[name] += each[name];
    for (const [size, calls] of Object.entries(each.batchSizes)) {
      total.batchSizes[Number(size)] = (total.batchSizes[Number(size)] ?? 0) + calls;
    }
  }
  return total;
}
