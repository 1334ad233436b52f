// Networks of many kinds at batch 1, beside Python, OpenVINO and onnxruntime-node, and some of them in int8.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { python } from '../../scripts/python.js';
import { type Architecture, architectures } from '../support/architectures.js';
import { drawChart } from '../support/chart.js';
import { architectureFile, benchFolder, root } from '../support/files.js';
import { duration, geometricMean, printTable, times } from '../support/report.js';
import { compare, Side, type SideSettings } from '../support/side.js';

const GROUPS = { aside: 'Set aside', tuned: 'Tuned on', twelve: 'The first twelve' };
const PEERS = ['the better Python', 'OpenVINO', 'onnxruntime'];
// Each runtime rounds to int8 in a way of its own, and the weights are random.
const INT8_TOLERANCE = 0.2;

const wanted = process.env.BENCH_NETWORKS?.split(',');
const chosen = architectures().filter(
  ({ name, group }) => wanted?.some((each) => each === name || each === group) ?? true,
);
const settingsOf = (name: string, more: Partial<SideSettings> = {}) => ({
  file: architectureFile(name),
  threads: availableParallelism(),
  ...more,
});

function peakFlops(): number {
  const [source, program] = [join(root, 'bench', 'support', 'peak.cc'), join(benchFolder, 'peak')];
  execFileSync('c++', ['-std=c++17', '-O2', '-march=native', '-ffp-contract=fast', '-pthread', source, '-o', program]);
  return Number(execFileSync(program));
}

async function inFloat32(): Promise<void> {
  const peak = peakFlops();
  console.log(`The processor's peak is ${(peak / 1e9).toFixed(0)} GFLOP/s.\n`);
  // Python takes seconds to start, so its processes go on from one network to the next.
  const [plain, frozen, openvino] = ([undefined, 'frozen', 'openvino'] as const).map((runtime) =>
    Side.python(python('bench'), settingsOf('', runtime && { runtime })),
  ) as [Side, Side, Side];
  async function measure({ name, title, flops, input }: Architecture) {
    const [traced, onnx] = [settingsOf(`${name}.pt`), settingsOf(`${name}.onnx`)];
    const [product, onnxruntime] = [Side.node('product', traced), Side.node('onnxruntime', onnx)];
    const on = (side: Side, { file }: SideSettings) => [side, { inputs: [input], file }] as const;
    const workloads = [on(plain, traced), on(frozen, traced)] as const;
    const firstNumbers: number[] = [];
    for (const [side, workload] of workloads) firstNumbers.push((await side.turn(workload, 0.01)).sample[0] ?? NaN);
    const [right = NaN, given = NaN] = firstNumbers;
    // optimize_for_inference folds some batch norms wrongly, and a wrong answer's time does not count.
    const pythons = Math.abs(given - right) < 1e-3 ? workloads : workloads.slice(0, 1);
    const [ours = NaN, ...theirs] = await compare([
      on(product, traced),
      on(openvino, onnx),
      on(onnxruntime, onnx),
      ...pythons,
    ]);
    for (const side of [product, onnxruntime]) side.close();
    const ratios = [Math.min(...theirs.slice(2)), ...theirs.slice(0, 2)].map((time) => time / ours);
    return { title, ours, share: flops / (ours / 1000) / peak, ratios };
  }
  for (const [group, heading] of Object.entries(GROUPS)) {
    const results: Awaited<ReturnType<typeof measure>>[] = [];
    for (const each of chosen) if (each.group === group) results.push(await measure(each));
    if (results.length === 0) continue;
    const means = PEERS.map((_, peer) => geometricMean(results.map(({ ratios }) => ratios[peer] ?? NaN)));
    printTable(
      [heading, 'Ours', 'Of peak', ...PEERS.map((peer) => `vs ${peer}`)],
      [
        ...results.map(({ title, ours, share, ratios }) => [
          title,
          duration(ours),
          `${Math.round(share * 100)}%`,
          ...ratios.map(times),
        ]),
        ['Geometric mean', '', '', ...means.map(times)],
      ],
    );
    const bars = results.map(({ title, ratios: [python = NaN, openvino = NaN, onnx = NaN] }) => ({
      title,
      python,
      openvino,
      onnx,
    }));
    if (group === 'aside') writeFileSync(join(benchFolder, 'performance.svg'), drawChart(bars));
  }
  for (const side of [plain, frozen, openvino]) side.close();
}

async function inInt8(): Promise<void> {
  const rows: string[][] = [];
  for (const { name, title, input } of chosen.filter(({ hasInt8 }) => hasInt8)) {
    const sides = [
      Side.node('product', settingsOf(`${name}.pt`, { options: { quantize: 'int8' } })),
      Side.node('product', settingsOf(`${name}.pt`)),
      Side.node('onnxruntime', settingsOf(`${name}_int8.onnx`)),
    ];
    const [ours = NaN, ...peers] = await compare(
      sides.map((side) => [side, { inputs: [input] }] as const),
      INT8_TOLERANCE,
    );
    for (const side of sides) side.close();
    rows.push([title, duration(ours), ...peers.map((theirs) => times(theirs / ours))]);
  }
  printTable(['int8, batch 1', 'Ours', 'vs our float32', "vs onnxruntime's int8"], rows);
}

void inFloat32().then(inInt8);
