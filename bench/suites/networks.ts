// Twelve kinds of network at batch 1, beside Python, OpenVINO and onnxruntime-node, and some of them in int8.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { python } from '../../scripts/python.js';
import { drawChart } from '../support/chart.js';
import { architectureFile, benchFolder } from '../support/files.js';
import { duration, geometricMean, printTable, times } from '../support/report.js';
import { compare, Side, type SideSettings } from '../support/side.js';
import { floats, type InputSpec } from '../support/workloads.js';

const IMAGE = floats('x', [1, 3, 224, 224]);
const ids = (tokens: number): InputSpec => ({ name: 'x', dtype: 'int64', shape: [1, tokens], offset: 2000, scale: 7 });

type Network = readonly [file: string, title: string, input: InputSpec];
const FLOAT: Network[] = [
  ['mlp', 'MLP, 256-1024-1024-10', floats('x', [1, 256])],
  ['lstm', 'LSTM, 2 x 256, 50 steps', floats('x', [1, 50, 256])],
  ['mobilenet', 'MobileNetV2', IMAGE],
  ['resnet18', 'ResNet-18', IMAGE],
  ['resnet50', 'ResNet-50', IMAGE],
  ['convnext', 'ConvNeXt-T', IMAGE],
  ['vit', 'ViT, 6 x 384', IMAGE],
  ['bert32', 'BERT, 6 x 384, 32 tokens', ids(32)],
  ['bert128', 'BERT, 6 x 384, 128 tokens', ids(128)],
  ['gpt2', 'GPT-2, 4 layers, 16 tokens', ids(16)],
  ['llama', 'Llama, 8 x 576, 16 tokens', ids(16)],
  ['wav2vec2', 'wav2vec2, 6 x 384, 1 s', floats('x', [1, 16_000])],
];
const INT8: Network[] = [
  ['bert32', "MiniLM's shape, 32 tokens", ids(32)],
  ['distilbert', 'DistilBERT, 32 tokens', ids(32)],
  ...FLOAT.filter(([file]) => file === 'gpt2' || file === 'llama'),
];
const PEERS = ['Python', 'Python, frozen', 'OpenVINO', 'onnxruntime'];
// Each runtime rounds to int8 in a way of its own, and the weights are random.
const INT8_TOLERANCE = 0.2;

const chosen = (all: Network[]) =>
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
  for (const [file, title, input] of chosen(FLOAT)) {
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
