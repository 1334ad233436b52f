import type { BatcherStats } from '../../batching/settings/stats.js';
import type { Backend } from '../backends/backend.js';

type Total = Exclude<keyof BatcherStats, 'batchSizes'>;

/** The upper bounds of the histogram of request times. */
export const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, Infinity];

function duration(count: number, milliseconds: number) {
  return { count, ns: Math.round(milliseconds * 1e6) };
}

/** What a version has done since it was loaded. */
export class Statistics {
  /** Rows of the requests that were answered. */
  rows = 0;
  /** Time that requests spent with the back end, waiting or running, summed over requests. */
  backendMs = 0;
  readonly successes = { count: 0, milliseconds: 0 };
  readonly byStatus = new Map<number, number>();
  /** Successful requests, counted under the smallest bound in `SECONDS` that holds their duration. */
  readonly bySeconds = new Map<number, number>();
  readonly #failures = { count: 0, milliseconds: 0 };
  #lastInference = 0;
  #computeMs = 0;

  constructor(private readonly backend: Backend) {}

  record(status: number, milliseconds: number): void {
    const tally = status === 200 ? this.successes : this.#failures;
    tally.count++;
    tally.milliseconds += milliseconds;
    increment(this.byStatus, status);
    if (status === 200) increment(this.bySeconds, SECONDS.find((bound) => milliseconds <= bound * 1000) as number);
    this.#lastInference = Date.now();
  }

  total(name: Total): number {
    return this.backend.stats()[name];
  }

  /** How many model calls served each number of requests. */
  batchSizes(): Map<number, number> {
    return new Map(Object.entries(this.backend.stats().batchSizes).map(([size, count]) => [Number(size), count]));
  }

  /** As Triton sums them: over requests, so that each request of a batch counts the batch's whole time. */
  phasesMs() {
    const { input = 0, output = 0 } = this.backend.conversionMs ?? {};
    const queue = this.total('queueMs');
    // Queue time is recorded before `backendMs`, so the difference can dip. A Prometheus counter must never fall.
    this.#computeMs = Math.max(this.#computeMs, this.backendMs - queue - input - output);
    return { queue, input, infer: this.#computeMs, output };
  }

  /** The statistics in Triton's format. Times that the server does not measure are 0. */
  report() {
    const { count, milliseconds } = this.successes;
    const { queue, input, infer, output } = this.phasesMs();
    return {
      last_inference: this.#lastInference,
      inference_count: this.rows,
      execution_count: this.total('modelCalls'),
      inference_stats: {
        success: duration(count, milliseconds),
        fail: duration(this.#failures.count, this.#failures.milliseconds),
        queue: duration(count, queue),
        compute_input: duration(count, input),
        compute_infer: duration(count, infer),
        compute_output: duration(count, output),
        cache_hit: duration(0, 0),
        cache_miss: duration(0, 0),
      },
      batch_stats: Array.from(this.batchSizes(), ([size, times]) => ({
        batch_size: size,
        compute_input: duration(times, 0),
        compute_infer: duration(times, 0),
        compute_output: duration(times, 0),
      })),
    };
  }
}

function increment(counts: Map<number, number>, key: number): void {
  counts.set(key, (counts.get(key) ?? 0) + 1);
}
