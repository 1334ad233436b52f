// The product beside Python's torch.jit on the same file and onnxruntime-node on the same network.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { python } from '../../scripts/python.js';
import { type Bar, drawChart } from '../support/chart.js';
import { benchFile, benchFolder } from '../support/files.js';
import { duration, geometricMean, printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';
import { inputsOf, type Network, type Workload } from '../support/workloads.js';

type Runtime = 'ours' | 'python' | 'onnx' | 'pt2';
type Timings = Partial<Record<Runtime, number>>;
interface Case extends Omit<Workload, 'inputs'> {
  title: string;
  rows: number;
  runtimes?: Runtime[];
}

const ALL: Runtime[] = ['ours', 'python', 'onnx', 'pt2'];
const bothBatches = (name: string): Case[] => [1, 32].map((rows) => ({ title: `${name}, batch ${rows}`, rows }));
const CASES: Record<Network, Case[]> = {
  add_one: [
    { title: 'x + 1, synchronous', rows: 1, sync: true, freshInput: true, runtimes: ['ours', 'python', 'onnx'] },
    { title: 'x + 1, asynchronous', rows: 1, freshInput: true, runtimes: ['ours', 'python', 'onnx'] },
  ],
  dict100: [{ title: 'dict of 100 tensors, synchronous', rows: 1, sync: true, runtimes: ['ours', 'python'] }],
  mlp: [
    ...bothBatches('MLP'),
    { title: 'MLP, 64 callers, per call', rows: 1, callers: 64, runtimes: ['ours', 'onnx'] },
  ],
  minilm: bothBatches('MiniLM'),
  resnet18: [
    { title: 'ResNet-18, batch 1', rows: 1 },
    // PyTorch changes its convolution algorithm at 16 images, so the compiled package takes at most 15.
    { title: 'ResNet-18, batch 32', rows: 32, runtimes: ['ours', 'python', 'onnx'] },
  ],
};

function start(runtime: Runtime, network: Network): Side {
  const extension = { ours: 'pt', python: 'pt', onnx: 'onnx', pt2: 'pt2' }[runtime];
  const settings = { file: benchFile(`${network}.${extension}`), threads: availableParallelism() };
  if (runtime === 'python') return Side.python(python('cpu'), settings);
  return Side.node(runtime === 'onnx' ? 'onnxruntime' : 'product', settings);
}

async function measure(network: Network): Promise<[string, Timings][]> {
  const sides = new Map<Runtime, Side>();
  const results: [string, Timings][] = [];
  for (const { title, rows, runtimes = ALL, ...manner } of CASES[network]) {
    const entrants = runtimes.map((runtime) => {
      const side = sides.get(runtime) ?? start(runtime, network);
      sides.set(runtime, side);
      return [
        side,
        { ...manner, inputs: inputsOf(network, rows), ...(runtime === 'onnx' && { sync: false }) },
      ] as const;
    });
    const medians = await compare(entrants);
    results.push([title, Object.fromEntries(runtimes.map((runtime, index) => [runtime, medians[index]]))]);
  }
  for (const side of sides.values()) side.close();
  return results;
}

async function main(): Promise<void> {
  const networks = process.env.BENCH_NETWORKS?.split(',') ?? Object.keys(CASES);
  const results: [string, Timings][] = [];
  for (const network of networks) results.push(...(await measure(network as Network)));

  const ratio = (timings: Timings, other: Runtime) => (timings[other] ?? NaN) / (timings.ours ?? NaN);
  const bars: Bar[] = results.map(([title, each]) => ({
    title,
    python: ratio(each, 'python'),
    onnx: ratio(each, 'onnx'),
  }));
  const shown = (value: number | undefined, format: (value: number) => string) => (value ? format(value) : '');
  const rows = results.map(([title, each]) => [
    title,
    ...ALL.map((runtime) => shown(each[runtime], duration)),
    shown(ratio(each, 'python'), times),
    shown(ratio(each, 'onnx'), times),
  ]);
  const single = bars.filter(({ title }) => title.endsWith('batch 1'));
  const means = (['python', 'onnx'] as const).map((other) => geometricMean(single.map((bar) => bar[other])));
  rows.push(['Batch 1, geometric mean', '', '', '', '', ...means.map((mean) => shown(mean, times))]);
  printTable(['Median', 'Ours', 'Python', 'onnxruntime', 'Ours, .pt2', 'Speed vs Python', 'vs onnxruntime'], rows);
  writeFileSync(join(benchFolder, 'performance.svg'), drawChart(bars));
}

void main();
