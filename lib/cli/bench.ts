import { type Command, InvalidArgumentError } from 'commander';
import type { Method } from '../index.js';
import { say } from '../install/progress.js';
import type { Request } from '../values/check/arguments.js';
import { addModelOptions, type ModelFlags, parseCount, withMethod } from './model-options.js';
import { print, printJson, table } from './output.js';
import { SAMPLE_HELP, sampleRequests } from './sample-requests.js';

interface BenchFlags extends ModelFlags {
  batchSize: number[];
  concurrency: number[];
  seconds: number;
  json?: boolean;
}

interface Measurement {
  batchSize: number;
  concurrency: number;
  /** How many batches were timed. */
  samples: number;
  medianMs: number;
  p99Ms: number;
  requestsPerSecond: number;
}

const WARM_UP_SHARE = 0.25;
/** High enough that `batch` never splits the requests of one timed batch, however many rows they have. */
const MAX_ROWS = 2 ** 30;

async function measure(method: Method, requests: Request[], batchSize: number, concurrency: number, seconds: number) {
  let taken = 0;
  const next = () => requests[taken++ % requests.length] as Request;
  const once = () =>
    batchSize === 1
      ? method.run(next())
      : method.batch(Array.from({ length: batchSize }, next), { maxBatchSize: MAX_ROWS });

  async function repeatFor(milliseconds: number) {
    const times: number[] = [];
    const start = performance.now();
    const caller = async () => {
      do {
        const calledAt = performance.now();
        await once();
        times.push(performance.now() - calledAt);
      } while (performance.now() - start < milliseconds);
    };
    await Promise.all(Array.from({ length: concurrency }, caller));
    return { times: Float64Array.from(times).sort(), elapsed: performance.now() - start };
  }

  await repeatFor(seconds * 1000 * WARM_UP_SHARE);
  const { times, elapsed } = await repeatFor(seconds * 1000);
  const percentile = (share: number) => times[Math.ceil(share * times.length) - 1] as number;
  const requestsPerSecond = (times.length * batchSize * 1000) / elapsed;
  return {
    batchSize,
    concurrency,
    samples: times.length,
    medianMs: percentile(0.5),
    p99Ms: percentile(0.99),
    requestsPerSecond,
  };
}

async function bench(file: string, inputs: string[], flags: BenchFlags): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  let requests: Request[] | undefined;
  for (const concurrency of flags.concurrency) {
    await withMethod(file, { ...flags, concurrency }, async (method) => {
      requests ??= await sampleRequests(inputs, method, flags.tensor !== undefined);
      for (const batchSize of flags.batchSize) {
        say(`Timing batches of ${batchSize} at concurrency ${concurrency}`);
        measurements.push(await measure(method, requests, batchSize, concurrency, flags.seconds));
      }
    });
  }
  return measurements;
}

function tableOf(measurements: Measurement[]): string {
  const figure = (value: number) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
  const rows = measurements.map(({ batchSize, concurrency, samples, medianMs, p99Ms, requestsPerSecond }) => [
    ...[batchSize, concurrency].map(String),
    ...[medianMs, p99Ms, requestsPerSecond].map(figure),
    String(samples),
  ]);
  return table([['batch', 'concurrency', 'median ms', 'p99 ms', 'requests/s', 'samples'], ...rows], 'right').join('\n');
}

export function parseSeconds(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

export function addBenchCommand(program: Command): void {
  const parseCounts = (text: string) => text.split(',').map((count) => parseCount(count.trim()));
  const command = program
    .command('bench')
    .description('measure latency and throughput by batch size and concurrency')
    .argument('<model>', 'the model file')
    .argument('[input...]', SAMPLE_HELP);
  addModelOptions(command)
    .option('--batch-size <list>', 'requests in each batch, separated by commas', parseCounts, [1, 8, 32])
    .option('--concurrency <list>', 'batches that run at once, separated by commas', parseCounts, [1, 2])
    .option('--seconds <seconds>', 'the time for each row of the table', parseSeconds, 1)
    .option('--json', 'print the rows as JSON')
    .action(async (file: string, inputs: string[], flags: BenchFlags) => {
      const measurements = await bench(file, inputs, flags);
      await (flags.json ? printJson(measurements) : print(tableOf(measurements)));
    });
}
