// Series are read from the models at each scrape, so they end with their version and clients cannot create any.
import { AggregatorRegistry, prometheusContentType } from 'prom-client';
import { memory } from '../../bridge/status.js';
import type { RegisteredModel } from '../repository/registered-model.js';
import type { Registry } from '../repository/registry.js';
import type { ServedVersion } from '../repository/served-version.js';
import { SECONDS, type Statistics } from '../repository/statistics.js';

export const METRICS_TYPE = prometheusContentType;

type Labels = Record<string, string | number>;

interface Sample {
  readonly labels: Labels;
  readonly value: number;
  /** What follows the name in a histogram's series. */
  readonly suffix?: string;
}

type Kind = 'counter' | 'gauge' | 'histogram';
type Metric<Of> = readonly [name: string, kind: Kind, help: string, read: (of: Of) => number | Sample[]];
type OfVersion = Metric<ServedVersion>;

const BATCH_SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 256, Infinity];

function histogram(bounds: readonly number[], counts: ReadonlyMap<number, number>, sum: number): Sample[] {
  const upTo = (bound: number) => [...counts].reduce((all, [value, count]) => all + (value <= bound ? count : 0), 0);
  return [
    ...bounds.map((le) => ({ labels: { le: le === Infinity ? '+Inf' : le }, value: upTo(le), suffix: '_bucket' })),
    { labels: {}, value: sum, suffix: '_sum' },
    { labels: {}, value: upTo(Infinity), suffix: '_count' },
  ];
}

function batchSizes({ statistics }: ServedVersion): Sample[] {
  const calls = statistics.batchSizes();
  return histogram(
    BATCH_SIZES,
    calls,
    [...calls].reduce((sum, [size, count]) => sum + size * count, 0),
  );
}

/** Counts failures under Triton's reasons. Triton lists every reason, even at zero. */
function failures({ statistics }: ServedVersion): Sample[] {
  const counts = { REJECTED: 0, CANCELED: 0, BACKEND: 0, OTHER: 0 };
  const reasons: Record<number, keyof typeof counts> = {
    503: 'REJECTED',
    504: 'REJECTED',
    499: 'CANCELED',
    500: 'BACKEND',
  };
  for (const [status, count] of statistics.byStatus) if (status !== 200) counts[reasons[status] ?? 'OTHER'] += count;
  return Object.entries(counts).map(([reason, value]) => ({ labels: { reason }, value }));
}

const microseconds = (milliseconds: number) => Math.round(milliseconds * 1000);

const phase = (name: string, key: keyof ReturnType<Statistics['phasesMs']>, doing: string): OfVersion => [
  `nv_inference_${name}_duration_us`,
  'counter',
  `Microseconds that requests spent ${doing}.`,
  ({ statistics }) => microseconds(statistics.phasesMs()[key]),
];

const OF_VERSIONS: readonly OfVersion[] = [
  [
    'libtorch_node_requests_total',
    'counter',
    'Inference requests, by status. 499 is a client that left.',
    ({ statistics }) => Array.from(statistics.byStatus, ([code, value]) => ({ labels: { code }, value })),
  ],
  [
    'libtorch_node_request_duration_seconds',
    'histogram',
    'Time from arrival to answer, of requests that succeeded.',
    ({ statistics }) => histogram(SECONDS, statistics.bySeconds, statistics.successes.milliseconds / 1000),
  ],
  ['libtorch_node_batch_size', 'histogram', 'Requests that shared a model call.', batchSizes],
  [
    'libtorch_node_model_calls_total',
    'counter',
    'Calls of the model, each for one batch.',
    ({ statistics }) => statistics.total('modelCalls'),
  ],
  [
    'libtorch_node_check_calls_total',
    'counter',
    'Calls of the model made only to verify batching.',
    ({ statistics }) => statistics.total('checkCalls'),
  ],
  [
    'libtorch_node_queue_seconds_total',
    'counter',
    'Time that requests waited for a batch.',
    ({ statistics }) => statistics.total('queueMs') / 1000,
  ],
  [
    'libtorch_node_run_seconds_total',
    'counter',
    'Time that batches ran.',
    ({ statistics }) => statistics.total('runMs') / 1000,
  ],
  [
    'libtorch_node_queued_requests',
    'gauge',
    'Requests that wait for a batch.',
    ({ statistics }) => statistics.total('queued'),
  ],
  ['libtorch_node_open_sequences', 'gauge', 'Sequences that are open.', ({ parts }) => parts.sequences?.size ?? []],
  [
    'libtorch_node_expired_sequences_total',
    'counter',
    'Sequences that were dropped for being idle.',
    ({ parts }) => parts.sequences?.expired ?? [],
  ],
  [
    'nv_inference_request_success',
    'counter',
    'Requests that succeeded.',
    ({ statistics }) => statistics.successes.count,
  ],
  ['nv_inference_request_failure', 'counter', 'Requests that failed, by reason.', failures],
  ['nv_inference_count', 'counter', 'Rows that were answered.', ({ statistics }) => statistics.rows],
  [
    'nv_inference_exec_count',
    'counter',
    'Calls of the model, each for one batch.',
    ({ statistics }) => statistics.total('modelCalls'),
  ],
  [
    'nv_inference_pending_request_count',
    'gauge',
    'Requests that wait for a batch.',
    ({ statistics }) => statistics.total('queued'),
  ],
  [
    'nv_inference_request_duration_us',
    'counter',
    'Microseconds from arrival to answer, of requests that succeeded.',
    ({ statistics }) => microseconds(statistics.successes.milliseconds),
  ],
  phase('queue', 'queue', 'waiting for a batch'),
  phase('compute_input', 'input', 'becoming arguments'),
  phase('compute_infer', 'infer', 'in the model'),
  phase('compute_output', 'output', 'becoming outputs'),
];

const byModel = ({ entries }: Registry, read: (entry: RegisteredModel) => number) =>
  Array.from(entries, ([model, entry]) => ({ labels: { model }, value: read(entry) }));

const byDevice = (figure: 'allocated' | 'reserved') =>
  (memory().devices ?? []).map((each) => ({ labels: { device: each.device }, value: each[figure] }));

const OF_SERVER: readonly Metric<Registry>[] = [
  [
    'libtorch_node_model_ready',
    'gauge',
    '1 where a model can answer.',
    (models) => byModel(models, ({ isReady }) => Number(isReady)),
  ],
  [
    'libtorch_node_refusals_total',
    'counter',
    'Versions and configs that have been refused.',
    (models) => byModel(models, ({ refused }) => refused),
  ],
  [
    'libtorch_node_model_refused',
    'gauge',
    '1 for each version on disk that is refused now. A config has no version.',
    ({ entries }) =>
      [...entries].flatMap(([model, { refusals }]) =>
        refusals.map(({ version = '' }) => ({ labels: { model, version }, value: 1 })),
      ),
  ],
  ['libtorch_node_tensor_bytes', 'gauge', 'Native memory of live tensors, without the weights.', () => memory().bytes],
  [
    'libtorch_node_device_allocated_bytes',
    'gauge',
    'Device memory in use, weights included.',
    () => byDevice('allocated'),
  ],
  [
    'libtorch_node_device_reserved_bytes',
    'gauge',
    "Device memory that LibTorch's allocator holds.",
    () => byDevice('reserved'),
  ],
];

/** `handler.metrics()` leaves out the process's metrics, since an app's own registry usually has them. */
const OF_PROCESS: readonly Metric<Registry>[] = [
  ['process_resident_memory_bytes', 'gauge', 'Resident memory of the process.', () => process.memoryUsage.rss()],
  ['nodejs_heap_size_used_bytes', 'gauge', "JavaScript's heap in use.", () => process.memoryUsage().heapUsed],
  [
    'process_cpu_seconds_total',
    'counter',
    'CPU time of the process.',
    () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6,
  ],
];

const samplesOf = (read: number | Sample[]): Sample[] =>
  typeof read === 'number' ? [{ labels: {}, value: read }] : read;

function describe([name, type, help]: Metric<never>, samples: readonly Sample[]) {
  const values = samples.map(({ labels, value, suffix = '' }) => ({ labels, value, metricName: name + suffix }));
  return { name, type, help, values, aggregator: 'first' };
}

/** In Prometheus's text format. */
export function metricsText(models: Registry, withProcess: boolean): Promise<string> {
  const ofVersions = OF_VERSIONS.map((metric) => {
    const samples = models.versions.flatMap((served) =>
      samplesOf(metric[3](served)).map((sample) => ({
        ...sample,
        labels: { model: served.name, version: served.version, ...sample.labels },
      })),
    );
    return describe(metric, samples);
  });
  const others = [...OF_SERVER, ...(withProcess ? OF_PROCESS : [])].map((metric) =>
    describe(metric, samplesOf(metric[3](models))),
  );
  return AggregatorRegistry.aggregate([[...ofVersions, ...others]]).metrics();
}
