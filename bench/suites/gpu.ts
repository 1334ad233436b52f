// The product beside Python on one device, from host memory to host memory. It needs only PyTorch in `PYTHON`.
import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { benchFolder, root } from '../support/files.js';
import { duration, printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';
import { inputsOf } from '../support/workloads.js';

const interpreter = process.env.PYTHON ?? 'python3';
const device = process.env.BENCH_DEVICE ?? 'cuda';
const folder = join(benchFolder, 'gpu');
const CALLERS = 256;
// Convolutions run in TF32 on recent GPUs, and a batch may take another algorithm than a single row.
const TOLERANCE = 1e-2;

async function main(): Promise<void> {
  execFileSync(interpreter, ['-W', 'ignore', join(root, 'bench', 'networks.py'), folder], { stdio: 'inherit' });
  const latencies: string[][] = [];
  const throughputs: string[][] = [];
  for (const network of process.env.BENCH_NETWORKS === 'mlp'
    ? (['mlp'] as const)
    : (['mlp', 'minilm', 'resnet18'] as const)) {
    const settings = { file: join(folder, `${network}.pt`), threads: availableParallelism(), device };
    const [ours, python] = [Side.node('product', settings), Side.python(interpreter, settings)];
    const graphed = Side.node('product', { ...settings, options: { cudaGraphs: true, concurrency: 2 } });
    for (const rows of [1, 64]) {
      const inputs = inputsOf(network, rows);
      const [plain = NaN, replayed = NaN, theirs = NaN] = await compare(
        [
          [ours, { inputs }],
          [graphed, { inputs }],
          [python, { inputs }],
        ],
        TOLERANCE,
      );
      latencies.push([
        `${network}, batch ${rows}`,
        ...[plain, replayed, theirs].map(duration),
        times(plain / theirs),
        times(replayed / theirs),
      ]);
    }
    const [perCall = NaN, ready = NaN] = await compare(
      [
        [graphed, { inputs: inputsOf(network, 1), callers: CALLERS }],
        [graphed, { inputs: inputsOf(network, CALLERS) }],
      ],
      TOLERANCE,
    );
    throughputs.push([
      network,
      duration(perCall),
      duration(ready / CALLERS),
      `${((100 * ready) / CALLERS / perCall).toFixed(0)}%`,
    ]);
    for (const side of [ours, graphed, python]) side.close();
  }
  console.log(`On ${device}:\n`);
  printTable(['Median', 'Ours', 'With graphs', 'Python', "Latency over Python's", 'With graphs'], latencies);
  printTable(['Per row', `${CALLERS} callers`, 'One ready-made batch', 'Share of its throughput'], throughputs);
}

void main();
