// What a service feels besides latency: start-up, memory, first calls, event-loop delay and idle CPU.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { load, type Model, tensor } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { benchFile, root } from '../support/files.js';
import { duration, median, printTable, times } from '../support/report.js';
import { elementsOf, inputsOf, type Network } from '../support/workloads.js';

const file = benchFile('minilm.pt');
const rows: string[][] = [];

// Each prints the time of its first answer, and its resident kilobytes after ten more.
const NODE_PROGRAM = `
  const { load } = require(process.argv[1]);
  load(process.argv[2], { optimize: process.argv[3] === 'true' }).then(async (model) => {
    const tokens = { input_ids: [Array(32).fill(2000)], attention_mask: [Array(32).fill(1)] };
    await model.forward(tokens);
    const answered = Date.now();
    for (let call = 0; call < 10; call++) await model.forward(tokens);
    console.log(answered, process.memoryUsage.rss() / 1024);
  });`;
const PYTHON_PROGRAM = `
import os, sys, time, torch
model = torch.jit.load(sys.argv[1]).eval()
tokens = {"input_ids": torch.full((1, 32), 2000), "attention_mask": torch.full((1, 32), 1)}
with torch.inference_mode():
    model(tokens)
    answered = time.time() * 1000
    for _ in range(10):
        model(tokens)
print(answered, int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1024)`;

function measureStart(): void {
  const node = (optimize: boolean) => [
    process.execPath,
    '-e',
    NODE_PROGRAM,
    join(root, 'dist'),
    file,
    String(optimize),
  ];
  const commands = [node(true), node(false), [python('cpu'), '-W', 'ignore', '-c', PYTHON_PROGRAM, file]];
  const runs = Array.from({ length: 7 }, () =>
    commands.map(([command = '', ...args]) => {
      const started = Date.now();
      const [answered = NaN, kilobytes = NaN] = execFileSync(command, args, { encoding: 'utf8' })
        .split(' ')
        .map(Number);
      return { start: answered - started, megabytes: kilobytes / 1024 };
    }),
  );
  const of = (side: number, figure: 'start' | 'megabytes') => median(runs.map((run) => run[side]?.[figure] ?? NaN));
  const size = (megabytes: number) => `${megabytes.toFixed(0)} MiB`;
  const start = `${duration(of(0, 'start'))}, ${times(of(0, 'start') / of(2, 'start'))} Python's time`;
  rows.push(
    ['Process start to first MiniLM answer', start, duration(of(2, 'start'))],
    [
      `Resident memory, MiniLM (${size(statSync(file).size / 2 ** 20)} of weights)`,
      size(of(0, 'megabytes')),
      size(of(2, 'megabytes')),
    ],
    ['The same with `optimize: false`', size(of(1, 'megabytes')), ''],
  );
}

function argumentOf(network: Network, size: number, tokens?: number): unknown {
  const entries = inputsOf(network, size, tokens).map((spec) => [spec.name, tensor(elementsOf(spec), spec.shape)]);
  return entries.length > 1 ? Object.fromEntries(entries) : entries[0]?.[1];
}

async function timeCall(model: Model, argument: unknown): Promise<number> {
  const start = performance.now();
  await model.forward(argument);
  return performance.now() - start;
}

async function measureFirstCalls(network: Network, shapes: [size: number, tokens?: number][]): Promise<void> {
  await using model = await load(benchFile(`${network}.pt`));
  for (let call = 0; call < 20; call++) await model.forward(argumentOf(network, 1));
  const ratios: number[] = [];
  for (const shape of shapes) {
    const argument = argumentOf(network, ...shape);
    const timings: number[] = [];
    for (let call = 0; call < 8; call++) timings.push(await timeCall(model, argument));
    ratios.push((timings[0] ?? NaN) / median(timings.slice(1)));
  }
  const figure = `${times(median(ratios))} a steady one, at worst ${times(Math.max(...ratios))}`;
  rows.push([`First call at a new size, ${network}`, figure, '']);
}

async function measureLoad(): Promise<void> {
  await using model = await load(file);
  const argument = argumentOf('minilm', 1);
  await model.forward(argument);
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  const end = performance.now() + 8000;
  const caller = async () => {
    while (performance.now() < end) await model.forward(argument);
  };
  await Promise.all(Array.from({ length: 8 }, caller));
  delays.disable();
  // The histogram holds the intervals of a 1 ms timer.
  rows.push(['Event-loop delay at p99, MiniLM on every core', duration(delays.percentile(99) / 1e6 - 1), '']);

  await setTimeout(2000);
  const before = process.cpuUsage();
  await setTimeout(2000);
  const { user, system } = process.cpuUsage(before);
  rows.push(['CPU use when idle', `${((user + system) / 2e4).toFixed(2)}% of a core`, '']);
}

async function main(): Promise<void> {
  measureStart();
  await measureFirstCalls('mlp', [[2], [3], [7], [16], [33], [64], [100]]);
  await measureFirstCalls('minilm', [
    [1, 9],
    [1, 17],
    [1, 50],
    [1, 128],
    [2, 32],
    [5, 20],
    [16, 32],
  ]);
  await measureFirstCalls('resnet18', [[2], [3], [5], [8]]);
  await measureLoad();
  printTable(['Measure', 'Ours', 'Python'], rows);
}

void main();
