// A torch.export archive beside the traced file of the same network: the time of a call, and of a load.
import { availableParallelism } from 'node:os';
import { load } from '../../dist/index.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { duration, median, printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';
import { inputsOf } from '../support/workloads.js';

const NETWORKS = [
  { title: 'MiniLM', network: 'minilm', files: ['minilm_export.pt2', 'minilm.pt'] },
  { title: 'ResNet-18', network: 'resnet18', files: ['resnet18_export.pt2', 'resnet18_traced.pt'] },
] as const;

async function loadTimes(files: readonly string[]): Promise<number[]> {
  const timings = files.map((): number[] => []);
  for (let round = 0; round < 9; round++) {
    for (const [index, file] of files.entries()) {
      const start = performance.now();
      const model = await load(file, { device: 'cpu' });
      timings[index]?.push(performance.now() - start);
      await model.dispose();
    }
  }
  return timings.map(median);
}

async function main(): Promise<void> {
  for (const script of ['minilm', 'exported_text', 'exported_vision']) exportReal(script);
  const rows: string[][] = [];
  const add = (title: string, [exported = NaN, traced = NaN]: number[]) =>
    rows.push([title, duration(exported), duration(traced), times(exported / traced)]);
  for (const { title, network, files } of NETWORKS) {
    const paths = files.map(realPath);
    const sides = paths.map((file) => Side.node('product', { file, threads: availableParallelism() }));
    add(`${title}, a call`, await compare(sides.map((side) => [side, { inputs: inputsOf(network, 1) }])));
    for (const side of sides) side.close();
    add(`${title}, load`, await loadTimes(paths));
  }
  printTable(['Median', 'Archive', 'Traced', 'Ratio'], rows);
}

void main();
