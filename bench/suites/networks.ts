// Twelve kinds of network at batch 1, beside Python, OpenVINO and onnxruntime-node, and some of them in int8.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { python } from '../../scripts/python.js';
import { ARCHITECTURES, type Architecture, ids } from '../support/architectures.js';
import { drawChart } from '../support/chart.js';
import { architectureFile, benchFolder } from '../support/files.js';
import { duration, geometricMean, printTable, times } from '../support/report.js';
import { compare, Side, type SideSettings } from '../support/side.js';
import type { InputSpec } from '../support/workloads.js';

const INT8: Architecture[] = [
  ['bert32', "MiniLM's shape, 32 tokens", ids(32)],
  ['distilbert', 'DistilBERT, 32 tokens', ids(32)],
  ...ARCHITECTURES.filter(([file]) => file === 'gpt2' || file === 'llama'),
];
const PEERS = ['Python', 'Python, frozen', 'OpenVINO', 'onnxruntime'];
// Each runtime rounds to int8 in a way of its own, and the weights are random.
const INT8_TOLERANCE = 0.2;

const chosen = (all: Architecture[]) =>
  all.filter(([file]) => process.env.BENCH_NETWORKS?.split(',').includes(file) ?? true);
const settingsOf = (name: string, more: Partial<SideSettings> = {}) => ({
  file: architectureFile(name),
  threads: availableParallelism(),
  ...more,
});

async function timesOf(sides: Side[], input: InputSpec, tolerance?: number): Promise<number[]> {
  const medians = await compare(
    sides.map((side) => [side, { inputs: [input] }] as const),
    tolerance,
  );
  for (const side of sides) side.close();
  return medians;
}

async function inFloat32(): Promise<void> {
  const results: { title: string; ours: number; ratios: number[] }[] = [];
  for (const [file, title, input] of chosen(ARCHITECTURES)) {
    const sides = [
      Side.node('product', settingsOf(`${file}.pt`)),
      Side.python(python('bench'), settingsOf(`${file}.pt`)),
      Side.python(python('bench'), settingsOf(`${file}.pt`, { runtime: 'frozen' })),
      Side.python(python('bench'), settingsOf(`${file}.onnx`, { runtime: 'openvino' })),
      Side.node('onnxruntime', settingsOf(`${file}.onnx`)),
    ];
    const [ours = NaN, ...peers] = await timesOf(sides, input);
    results.push({ title, ours, ratios: peers.map((theirs) => theirs / ours) });
  }
  const means = PEERS.map((_, peer) => geometricMean(results.map(({ ratios }) => ratios[peer] ?? NaN)));
  printTable(
    ['Batch 1', 'Ours', ...PEERS.map((peer) => `vs ${peer}`)],
    [
      ...results.map(({ title, ours, ratios }) => [title, duration(ours), ...ratios.map(times)]),
      ['Geometric mean', '', ...means.map(times)],
    ],
  );
  const bars = results.map(({ title, ratios: [plain = NaN, frozen = NaN, openvino = NaN, onnx = NaN] }) => ({
    title,
    python: Math.min(plain, frozen),
    openvino,
    onnx,
  }));
  writeFileSync(join(benchFolder, 'performance.svg'), drawChart(bars));
}

async function inInt8(): Promise<void> {
  const rows: string[][] = [];
  for (const [file, title, input] of chosen(INT8)) {
    const sides = [
      Side.node('product', settingsOf(`${file}.pt`, { options: { quantize: 'int8' } })),
      Side.node('product', settingsOf(`${file}.pt`)),
      Side.node('onnxruntime', settingsOf(`${file}_int8.onnx`)),
    ];
    const [ours = NaN, ...peers] = await timesOf(sides, input, INT8_TOLERANCE);
    rows.push([title, duration(ours), ...peers.map((theirs) => times(theirs / ours))]);
  }
  printTable(['int8, batch 1', 'Ours', 'vs our float32', "vs onnxruntime's int8"], rows);
}

void inFloat32().then(inInt8);
