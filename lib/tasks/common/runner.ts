import type { Batcher } from '../../batching/batcher.js';
import type { BatcherOptions } from '../../batching/settings/options.js';
import type { BatcherStats } from '../../batching/settings/stats.js';
import type { Model } from '../../model/model.js';
import { getOrInsert } from '../../support/objects.js';

/** A task's way to its model, with a batcher for each method that all its callers share. */
export class Runner {
  readonly #batchers = new Map<string, Batcher>();

  constructor(
    readonly model: Model,
    private readonly options: BatcherOptions = {},
  ) {}

  run<Result>(method: string, request: Record<string, unknown>, signal: AbortSignal | undefined): Promise<Result> {
    // A call has only a few of its items in the queue at a time, so a limit here would only refuse it halfway.
    const make = () => this.model.method(method).batcher({ ...this.options, maxQueueSize: Infinity });
    return getOrInsert(this.#batchers, method, make).runWithin(request, signal) as Promise<Result>;
  }

  stats(): BatcherStats[] {
    return [...this.#batchers.values()].map((batcher) => batcher.stats());
  }
}
