// The cost of a call, and larger batches: the product beside Python's torch.jit on the same file and onnxruntime-node on the same network.
import { availableParallelism } from 'node:os';
import { python } from '../../scripts/python.js';
import { benchFile } from '../support/files.js';
import { duration, printTable, times } from '../support/report.js';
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
const fullBatch = (name: string): Case[] => [{ title: `${name}, batch 32`, rows: 32 }];
const CASES: Record<Network, Case[]> = {
  add_one: [
    { title: 'x + 1, synchronous', rows: 1, sync: true, freshInput: true, runtimes: ['ours', 'python', 'onnx'] },
    { title: 'x + 1, asynchronous', rows: 1, freshInput: true, runtimes: ['ours', 'python', 'onnx'] },
  ],
  dict100: [{ title: 'dict of 100 tensors, synchronous', rows: 1, sync: true, runtimes: ['ours', 'python'] }],
  mlp: [...fullBatch('MLP'), { title: 'MLP, 64 callers, per call', rows: 1, callers: 64, runtimes: ['ours', 'onnx'] }],
  minilm: fullBatch('MiniLM'),
  resnet18: [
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
  const shown = (value: number | undefined, format: (value: number) => string) => (value ? format(value) : '');
  const rows = results.map(([title, each]) => [
    title,
    ...ALL.map((runtime) => shown(each[runtime], duration)),
    shown(ratio(each, 'python'), times),
    shown(ratio(each, 'onnx'), times),
  ]);
  printTable(['Median', 'Ours', 'Python', 'onnxruntime', 'Ours, .pt2', 'Speed vs Python', 'vs onnxruntime'], rows);
}

void main();
