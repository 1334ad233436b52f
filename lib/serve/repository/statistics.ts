import type { BatcherStats } from '../../batching/settings/stats.js';
import type { Instance } from './instances.js';

export type Total = Exclude<keyof BatcherStats, 'batchSizes'>;

function duration(count: number, milliseconds: number) {
  return { count, ns: Math.round(milliseconds * 1e6) };
}

/** What a version has done since it was loaded. */
export class Statistics {
  /** Rows of the requests that were answered. */
  rows = 0;
  #lastInference = 0;
  readonly #successes = { count: 0, milliseconds: 0 };
  readonly #failures = { count: 0, milliseconds: 0 };

  constructor(private readonly instances: readonly Instance[]) {}

  record(succeeded: boolean, milliseconds: number): void {
    const tally = succeeded ? this.#successes : this.#failures;
    tally.count++;
    tally.milliseconds += milliseconds;
    this.#lastInference = Date.now();
  }

  total(name: Total): number {
    return this.instances.reduce((sum, { batcher }) => sum + batcher.stats()[name], 0);
  }

  /** Triton's form. The times that we do not take apart are 0. */
  report() {
    const calls = new Map<number, number>();
    for (const [size, count] of this.instances.flatMap(({ batcher }) => Object.entries(batcher.stats().batchSizes))) {
      calls.set(Number(size), (calls.get(Number(size)) ?? 0) + count);
    }
    const { count, milliseconds } = this.#successes;
    return {
      last_inference: this.#lastInference,
      inference_count: this.rows,
      execution_count: this.total('modelCalls'),
      inference_stats: {
        success: duration(count, milliseconds),
        fail: duration(this.#failures.count, this.#failures.milliseconds),
        queue: duration(count, this.total('queueMs')),
        compute_input: duration(count, 0),
        compute_infer: duration(count, this.total('runMs')),
        compute_output: duration(count, 0),
        cache_hit: duration(0, 0),
        cache_miss: duration(0, 0),
      },
      batch_stats: Array.from(calls, ([size, times]) => ({
        batch_size: size,
        compute_input: duration(times, 0),
        compute_infer: duration(times, 0),
        compute_output: duration(times, 0),
      })),
    };
  }
}
