// Tokens a second for one user and for eight, beside transformers and a plain onnxruntime-node loop.
import { basename, join } from 'node:path';
import { tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { exportedFile } from '../../scripts/real.js';
import type { Prompts } from '../sides/generate.js';
import { decoderFile, root } from '../support/files.js';
import { printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';

const NAMES = ['distilbert/distilgpt2', 'HuggingFaceTB/SmolLM2-135M-Instruct'];
const STORY = 'The ferry left at dawn, and the town behind it grew small. Nobody on board knew where it would land. ';
const ANSWER_TOKENS = 64;
/** A turn takes seconds here. */
const ROUNDS = 3;

const sides = join(root, 'bench', 'sides');
const inNode = (...args: string[]) =>
  new Side(process.execPath, [...process.execArgv, join(sides, 'generate.ts'), ...args]);

async function storyIds(file: string): Promise<number[]> {
  await using model = await load(file, { device: 'cpu', optimize: false });
  return tokenizer(model).encode(STORY.repeat(12));
}

async function measure(name: string): Promise<string[][]> {
  const file = exportedFile(name);
  const onnxFile = decoderFile(`${basename(name)}.onnx`);
  const ids = await storyIds(file);
  const users = (...lengths: number[]): Prompts => ({
    inputs: lengths.map((length) => ids.slice(0, length)),
    tokens: ANSWER_TOKENS,
  });
  const [one, eight] = [users(16), users(1, 29, 58, 86, 115, 143, 172, 200)];
  const [ours, int8, onnx] = [inNode(file), inNode(file, 'int8'), inNode(onnxFile)];
  const transformers = new Side(python('bench'), ['-W', 'ignore', join(sides, 'generate_transformers.py'), name]);
  const float32 = [one, eight].flatMap((workload) =>
    [ours, transformers, onnx].map((side) => [side, workload] as const),
  );
  // In int8 the tokens may differ, so those turns are not held to the others' answers.
  const rounded = [one, eight].map((workload) => [int8, { ...workload, mayDiffer: true }] as const);
  const milliseconds = await compare([...float32, ...rounded], 0, ROUNDS);
  for (const side of [ours, int8, onnx, transformers]) side.close();
  const rate = (index: number) => 1000 / (milliseconds[index] ?? NaN);
  return ['1 user', '8 users'].map((title, row) => [
    `${basename(name)}, ${title}`,
    rate(3 * row).toFixed(0),
    times(rate(3 * row) / rate(3 * row + 1)),
    times(rate(3 * row) / rate(3 * row + 2)),
    row === 0 ? '' : times(rate(3) / rate(0)),
    rate(6 + row).toFixed(0),
  ]);
}

async function main(): Promise<void> {
  const rows: string[][] = [];
  for (const name of NAMES) rows.push(...(await measure(name)));
  printTable(['Tokens a second', 'Ours', 'vs transformers', 'vs onnxruntime', 'vs 1 user', 'Ours in int8'], rows);
}

void main();
