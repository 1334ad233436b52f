import { Counter, Gauge, Histogram, Registry as MetricRegistry } from 'prom-client';
import type { Registry } from '../repository/registry.js';
import type { Servable } from '../repository/servable.js';
import type { Total } from '../repository/statistics.js';

const PREFIX = 'libtorch_node_';
const LABELS = ['model', 'version'] as const;
const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

const TOTALS: readonly (readonly [name: string, help: string, total: Total, scale: number])[] = [
  ['model_calls_total', 'Calls of the model, each for one batch.', 'modelCalls', 1],
  ['check_calls_total', 'Calls of the model made only to verify batching.', 'checkCalls', 1],
  ['queue_seconds_total', 'Time that requests waited for a batch.', 'queueMs', 1e-3],
  ['run_seconds_total', 'Time that batches ran.', 'runMs', 1e-3],
];

/** Labels come only from models that are served, so clients cannot add series. */
export class Metrics {
  readonly #metrics = new MetricRegistry();
  readonly #requests: Counter;
  readonly #duration: Histogram;

  constructor(models: Registry) {
    const named = (name: string, help: string) => ({ name: PREFIX + name, help, registers: [this.#metrics] });
    const labelsOf = ({ name, version }: Servable) => ({ model: name, version });
    this.#requests = new Counter({
      ...named('requests_total', 'Inference requests, by status. 499 is a client that left.'),
      labelNames: [...LABELS, 'code'],
    });
    this.#duration = new Histogram({
      ...named('request_duration_seconds', 'Time from arrival to answer, of requests that succeeded.'),
      labelNames: LABELS,
      buckets: SECONDS,
    });
    for (const [name, help, total, scale] of TOTALS) {
      new Counter({
        ...named(name, help),
        labelNames: LABELS,
        collect() {
          this.reset();
          for (const served of models.versions) this.inc(labelsOf(served), served.statistics.total(total) * scale);
        },
      });
    }
    new Gauge({
      ...named('queued_requests', 'Requests that wait for a batch.'),
      labelNames: LABELS,
      collect() {
        this.reset();
        for (const served of models.versions) this.set(labelsOf(served), served.statistics.total('queued'));
      },
    });
    new Gauge({
      ...named('model_ready', '1 where a model can answer.'),
      labelNames: ['model'],
      collect() {
        this.reset();
        for (const [model, { versions }] of models.entries) {
          this.set({ model }, Number(versions.some(({ lostDevice }) => !lostDevice)));
        }
      },
    });
    new Gauge({
      name: 'process_resident_memory_bytes',
      help: 'Resident memory of the process.',
      registers: [this.#metrics],
      collect() {
        this.set(process.memoryUsage.rss());
      },
    });
  }

  record({ name: model, version }: Servable, code: number, milliseconds: number): void {
    this.#requests.inc({ model, version, code });
    if (code === 200) this.#duration.observe({ model, version }, milliseconds / 1000);
  }

  get contentType(): string {
    return this.#metrics.contentType;
  }

  text(): Promise<string> {
    return this.#metrics.metrics();
  }
}
