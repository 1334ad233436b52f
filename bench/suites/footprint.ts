// What the optimiser and the default thread count cost: resident memory, and time on a machine that is busy.
import { execFileSync, spawn } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { architectures } from '../support/architectures.js';
import { architectureFile, root } from '../support/files.js';
import { duration, printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';

const RESIDENT_PROGRAM = `
  const [dist, file, options, input] = process.argv.slice(1);
  const { load, ops } = require(dist);
  const { shape, dtype } = JSON.parse(input);
  load(file, JSON.parse(options)).then(async (model) => {
    for (let call = 0; call < 5; call++) await model.forward(ops.ones(shape, { dtype }));
    console.log(process.memoryUsage.rss());
  });`;

const only = (...names: string[]) => architectures().filter(({ name }) => names.includes(name));
const megabytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(0)} MiB`;

function measureMemory(): void {
  const rows = only('resnet18', 'resnet50', 'bert32', 'gpt2', 'llama').map(({ name, title, input }) => {
    const file = architectureFile(`${name}.pt`);
    const [ours = NaN, plain = NaN] = [true, false].map((optimize) => {
      const args = [join(root, 'dist'), file, JSON.stringify({ optimize }), JSON.stringify(input)];
      return Number(execFileSync(process.execPath, ['-e', RESIDENT_PROGRAM, ...args]));
    });
    return [title, megabytes(statSync(file).size), megabytes(ours), megabytes(plain), times(ours / plain)];
  });
  printTable(['Resident memory', 'File', 'Default', '`optimize: false`', 'Ratio'], rows);
}

async function measureCrowding(): Promise<void> {
  const rival = spawn(process.execPath, ['-e', 'for (;;);']);
  process.on('exit', () => rival.kill('SIGKILL'));
  const rows: string[][] = [];
  for (const { name, title, input } of only('mlp', 'lstm', 'mobilenet', 'bert32')) {
    const file = architectureFile(`${name}.pt`);
    const sides = [
      Side.node('product', { file, threads: 0 }),
      Side.node('product', { file, threads: 1, fixesThreads: true }),
    ];
    const workload = { inputs: [input], sustainedSeconds: 1 };
    const [ours = NaN, single = NaN] = await compare(sides.map((side) => [side, workload] as const));
    for (const side of sides) side.close();
    rows.push([title, duration(ours), duration(single), times(ours / single)]);
  }
  rival.kill('SIGKILL');
  printTable(['Mean time beside a busy process', 'Default threads', 'One thread', 'Ratio'], rows);
}

measureMemory();
void measureCrowding();
