// Many streams over one model, what a sequence costs to make, and what a long cache costs the event loop.
import { load, type Model, memory, ops, tensor } from '../../dist/index.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { benchFile } from '../support/files.js';
import { duration, median, printTable, times } from '../support/report.js';
import { compareProcesses } from '../support/side.js';

function compareStreams(): void {
  const sides = {
    ours: 'Sequences and a batcher',
    'one-thread': 'onnxruntime-node, one thread',
    'all-threads': 'onnxruntime-node, all threads',
  };
  const figures = compareProcesses(
    'streams.ts',
    Object.keys(sides).map((side) => [side]),
    3,
  );
  const of = (side: number, figure: number) => figures[side]?.[figure] ?? NaN;
  const rival = Math.max(of(1, 0), of(2, 0));
  printTable(
    ['200 silero-vad streams', 'Chunks a second', 'Against the better rival', 'Resident'],
    Object.values(sides).map((title, side) => [
      title,
      of(side, 0).toFixed(0),
      times(of(side, 0) / rival),
      `${of(side, 1).toFixed(0)} MiB`,
    ]),
  );
}

async function costOfMaking(): Promise<string[][]> {
  const count = 10_000;
  await using model = await load(realPath('silero_vad.jit'), { device: 'cpu' });
  const start = performance.now();
  const callers = Array.from({ length: count }, () => model.sequence());
  const each = (performance.now() - start) / count;
  const batch = callers.slice(0, 200);
  await Promise.all(batch.map((caller) => caller.forward(ops.zeros([1, 512]), 16_000)));
  return [
    ['Making a sequence', duration(each)],
    ['Native memory of a silero-vad stream', `${(memory().bytes / batch.length).toFixed(0)} bytes`],
  ];
}

/** How long the event loop is busy for a step with a cache as large as distilgpt2's. */
async function busyTime(model: Model, length: number): Promise<number> {
  const initial = Array(LAYERS).fill(Array(2).fill(ops.zeros([1, 12, length, 64])));
  await using caller = model.sequence({ carry: { past: { from: 'result[1]', initial } } });
  const timings: number[] = [];
  for (let step = 0; step < 15; step++) {
    const before = performance.eventLoopUtilization();
    await caller.forward(tensor(new Float32Array(768), [1, 1, 768]));
    timings.push(performance.eventLoopUtilization(before).active);
  }
  return median(timings);
}

const LAYERS = 6;

async function main(): Promise<void> {
  exportReal('silero');
  compareStreams();
  const rows = await costOfMaking();
  await using decoder = await load(benchFile('cached_attention.pt'), { device: 'cpu' });
  const rounds: number[][] = [];
  for (let round = 0; round < 5; round++) rounds.push([await busyTime(decoder, 128), await busyTime(decoder, 2048)]);
  for (const [index, tokens] of ['128', '2,048'].entries()) {
    rows.push([
      `Event-loop time of a step, ${tokens} tokens carried`,
      duration(median(rounds.map((round) => round[index] ?? NaN))),
    ]);
  }
  printTable(['Measure', 'Median'], rows);
}

void main();
