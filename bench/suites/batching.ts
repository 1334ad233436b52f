// What the batcher gains on texts of mixed lengths and on an MLP of 256-1024-1024-10, and what it costs a request.
import { load, type Tensor, tensor } from '../../dist/index.js';
import { exportReal } from '../../scripts/real.js';
import { benchFile, corpusFile } from '../support/files.js';
import { duration, median, printTable, times } from '../support/report.js';
import { compareProcesses } from '../support/side.js';

const CALLERS = 64;
// Long enough to show sustained throughput: each turn starts with one call that runs alone.
const CALLS_EACH = 100;
const TURNS = 15;

type Task = () => Promise<unknown>;

function rows(count: number): Tensor {
  return tensor(Float32Array.from({ length: count * 256 }, Math.random), [count, 256]);
}

async function repeat(count: number, task: Task): Promise<void> {
  for (let index = 0; index < count; index++) await task();
}

/** The median milliseconds of each task. They take turns, after one turn to warm up. */
async function race(tasks: readonly Task[], turns: number): Promise<number[]> {
  const samples = tasks.map((): number[] => []);
  for (let turn = 0; turn <= turns; turn++) {
    for (const [index, task] of tasks.entries()) {
      const start = performance.now();
      await task();
      if (turn > 0) samples[index]?.push(performance.now() - start);
    }
  }
  return samples.map(median);
}

function compareOnParagraphs(precision: string): void {
  const ways = { plain: 'plain calls, 32 callers', batcher: 'batcher, 32 callers', batch: 'one batch()' };
  const entrants = Object.keys(ways).map((way) => [corpusFile(), way, precision]);
  const figures = compareProcesses('paragraphs.ts', entrants, 5);
  const [plainRate = NaN, plainMemory = NaN] = figures[0] ?? [];
  printTable(
    [`512 paragraphs, MiniLM in ${precision}`, 'Texts a second', 'Against plain', 'Peak memory', 'Against plain'],
    Object.values(ways).map((title, way) => {
      const [rate = NaN, memory = NaN] = figures[way] ?? [];
      return [title, rate.toFixed(0), times(rate / plainRate), `${memory.toFixed(0)} MiB`, times(memory / plainMemory)];
    }),
  );
}

async function main(): Promise<void> {
  exportReal('minilm');
  for (const precision of ['float32', 'int8']) compareOnParagraphs(precision);

  const model = await load(benchFile('mlp.pt'), { device: 'cpu' });
  const batcher = model.batcher({ maxBatchSize: CALLERS });
  const inputs = Array.from({ length: CALLERS }, () => rows(1));
  const [one, whole] = [rows(1), rows(CALLERS)];
  const callers = (call: (x: Tensor) => Promise<unknown>) => () =>
    Promise.all(inputs.map((x) => repeat(CALLS_EACH, () => call(x))));

  const [unbatched = NaN, batched = NaN, ready = NaN] = await race(
    [
      callers((x) => model.forward(x)),
      callers((x) => batcher.call(x)),
      () => repeat(CALLS_EACH, () => model.forward(whole)),
    ],
    TURNS,
  );
  const throughput = (name: string, ms: number) => [
    name,
    String(Math.round((CALLERS * CALLS_EACH * 1000) / ms)),
    times(unbatched / ms),
    `${Math.round((100 * ready) / ms)}%`,
  ];
  printTable(
    [`${CALLERS} callers of one row`, 'Rows a second', 'Against unbatched', 'Of a ready-made batch'],
    [throughput('unbatched', unbatched), throughput('batcher', batched), throughput('ready-made batch', ready)],
  );

  const [direct = NaN, through = NaN] = await race([() => model.forward(one), () => batcher.call(one)], 4000);
  printTable(
    ['A lone call', 'Direct', 'Through the batcher', 'Added'],
    [['MLP', duration(direct), duration(through), duration(through - direct)]],
  );

  const depths = [1000, 10_000, 100_000];
  const floods = depths.map((depth) => () => Promise.all(Array.from({ length: depth }, () => batcher.call(one))));
  const costs = (await race(floods, 3)).map((ms, index) => ms / (depths[index] ?? NaN));
  printTable(
    ['Queued', 'For each request', 'Against 1,000'],
    costs.map((cost, index) => [
      depths[index]?.toLocaleString('en') ?? '',
      duration(cost),
      times(cost / (costs[0] ?? NaN)),
    ]),
  );
  await model.dispose();
}

void main();
