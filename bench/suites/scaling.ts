// Time and memory of a round trip through the model, or of reading an input, at a usual size and at ten times that. Linear is a ratio of 10.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readRequests } from '../../dist/cli/run/requests.js';
import { generator } from '../../dist/generate/index.js';
import { flatten, loadSync, tensor, unflatten } from '../../dist/index.js';
import { serve } from '../../dist/serve/index.js';
import { root } from '../support/files.js';
import { csvOf, jsonLinesOf, npzOf, safetensorsOf } from '../support/inputs.js';
import { duration, printTable, times } from '../support/report.js';

// Enough for the collector to have run: a round that must touch fresh pages takes ten times as long as the others.
const ROUNDS = 16;

const many = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));
const features = (count: number) => Object.fromEntries(many(count, (index) => [`feature${index}`, tensor([index, 1])]));
const fileOf = (name: string) => join(root, 'models', `${name}.pt`);
const open = (name: string) => loadSync(fileOf(name), { device: 'cpu' });
/** Makes the keys of a dict known, as a traced or exported file's are. */
const declaring = (keys: number) =>
  Object.fromEntries(many(keys, (index) => [`features.f${index}`, { dtype: 'float32' } as const]));

function echoing(make: (size: number) => unknown) {
  return (size: number) => {
    const [echo, value] = [open('values/containers').method('any_echo'), make(size)];
    return () => echo.call(value);
  };
}

/** Reads a file into the requests of a method that takes `Dict[str, Tensor]`, as `run` does. */
function reading(make: (size: number) => string | Buffer, declare = (_size: number) => ({})) {
  return (size: number) => {
    const folder = mkdtempSync(join(tmpdir(), 'scaling-'));
    process.on('exit', () => rmSync(folder, { recursive: true }));
    const [method, file] = [
      open('values/containers').method('sizes', { tensors: declare(size) }),
      join(folder, 'input'),
    ];
    writeFileSync(file, make(size));
    return async () => {
      for await (const call of readRequests([file], method)) if ('error' in call) throw call.error;
    };
  };
}

/** One request over HTTP, which names each of its inputs and outputs. */
async function serving(size: number) {
  const model = {
    path: fileOf('values/containers'),
    method: 'sizes',
    load: { device: 'cpu', tensors: declaring(size) },
  };
  const { url } = await serve(model, { port: 0, log: () => {} });
  const inputs = many(size, (index) => ({ name: `f${index}`, datatype: 'FP32', shape: [1], data: [index] }));
  const body = JSON.stringify({ inputs, outputs: inputs.map(({ name }) => ({ name })) });
  return async () => {
    const response = await fetch(`${url}/v2/models/containers/infer`, { method: 'POST', body });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
  };
}

type Work = () => unknown;

/** The usual size, and a function that prepares the work. */
const WORKLOADS: Record<string, [number, (size: number) => Work | Promise<Work>]> = {
  'typed array, floats': [1e6, echoing((size) => new Float32Array(size).fill(1))],
  'plain arrays to a tensor, rows of 100': [
    5000,
    (size) => {
      const rows = many(size, (index) => many(100, () => index));
      return () => tensor(rows);
    },
  ],
  'list, strings': [2e4, echoing((size) => many(size, (index) => `word ${index}`))],
  'dict, tensors': [5000, echoing(features)],
  'list, nested records': [5000, echoing((size) => many(size, (id) => ({ id, tags: ['a', 'b'] })))],
  'flatten and unflatten, leaves': [
    5000,
    (size) => {
      const tree = features(size);
      return () => {
        const { structure, leaves } = flatten(tree);
        return unflatten(structure, leaves);
      };
    },
  ],
  'batch, requests': [
    2000,
    (size) => {
      const [model, requests] = [open('batching/signatures'), many(size, (index) => [[[index, 1, 2]]])];
      return () => model.batch(requests);
    },
  ],
  'served request, declared keys': [300, serving],
  'generations at once': [
    50,
    (size) => {
      const lm = generator(loadSync(join(root, 'models', 'generate', 'llama.pt2'), { device: 'cpu' }));
      return () => Promise.all(many(size, () => lm.generate('the cat', { maxTokens: 1 }).next()));
    },
  ],
  'JSON Lines, requests': [5000, reading(jsonLinesOf)],
  'pretty-printed JSON, rows of 10': [
    5000,
    reading((size) => JSON.stringify({ x: many(size, (index) => many(10, () => index)) }, null, 2)),
  ],
  'CSV, rows': [2000, reading((size) => csvOf(size, 4))],
  'CSV, columns': [500, reading((size) => csvOf(4, size))],
  'CSV, declared columns': [300, reading((size) => csvOf(4, size), declaring)],
  '.npz, arrays of 1,000': [200, reading(npzOf)],
  '.safetensors, arrays of 1,000': [200, reading(safetensorsOf)],
};

/** Processor time, which other work on the machine does not stretch, and what the first round adds to peak memory. */
async function measure(name: string, size: number): Promise<void> {
  const [, prepare] = WORKLOADS[name] as (typeof WORKLOADS)[string];
  await (await prepare(10))();
  const work = await prepare(size);
  const before = process.memoryUsage.rss();
  await work();
  const bytes = 1024 * process.resourceUsage().maxRSS - before;
  const start = process.cpuUsage();
  for (let round = 0; round < ROUNDS; round++) await work();
  const { user, system } = process.cpuUsage(start);
  console.log(JSON.stringify({ ms: (user + system) / 1000 / ROUNDS, bytes }));
}

function measureApart(name: string, size: number): { ms: number; bytes: number } {
  return JSON.parse(
    execFileSync(process.execPath, [...process.execArgv, __filename, name, `${size}`], { encoding: 'utf8' }),
  );
}

const [name, size] = process.argv.slice(2);
if (name) {
  // A server would keep the process alive.
  measure(name, Number(size)).then(() => process.exit());
} else {
  const mebibytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  const rows = Object.entries(WORKLOADS).map(([each, [usual]]) => {
    const [small, large] = [measureApart(each, usual), measureApart(each, 10 * usual)];
    const time = [duration(small.ms), duration(large.ms), times(large.ms / small.ms)];
    return [
      each,
      `${usual}`,
      ...time,
      mebibytes(small.bytes),
      mebibytes(large.bytes),
      times(large.bytes / small.bytes),
    ];
  });
  printTable(['Workload', 'Size', 'CPU time', 'At 10×', 'Ratio', 'Memory', 'At 10×', 'Ratio'], rows);
}
