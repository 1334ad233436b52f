// SmolLM2 in 16, 8 and 4 bits, beside node-llama-cpp with as many.
import { readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { exportedFile } from '../../scripts/real.js';
import type { Order } from '../sides/weights.js';
import { corpusFile, ggufFile, llamaCppModule, quantizedGgufFile, root } from '../support/files.js';
import { printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';

const NAME = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const [TEXTS, PREFIXES] = [4, 300];
const ROUNDS = 7;

const sideFor = (...args: string[]) =>
  new Side(process.execPath, [...process.execArgv, join(root, 'bench', 'sides', 'weights.ts'), ...args]);

async function topTokens(side: Side, ids: number[]): Promise<number[]> {
  const tokens: number[] = [];
  for (let text = 0; text < TEXTS; text++) {
    const order: Order = { measure: 'prefixes', inputs: ids.slice(text * PREFIXES, (text + 1) * PREFIXES) };
    tokens.push(...(await side.turn(order, 0)).sample);
  }
  return tokens;
}

async function figuresOf(ours: string, theirs: string, ids: number[], reference: number[]): Promise<string[]> {
  const sides = [sideFor(ours), sideFor(theirs, llamaCppModule())];
  const rates = async (order: Order) => {
    const entrants = sides.map((side) => [side, { ...order, mayDiffer: true }] as const);
    return (await compare(entrants, 0, ROUNDS)).map((milliseconds) => 1000 / milliseconds);
  };
  const decoding = await rates({ measure: 'decoding', inputs: ids.slice(0, 16), tokens: 64 });
  const prompt = await rates({ measure: 'prompt', inputs: ids.slice(0, 256) });
  const [memory, agreement]: [number[], string[]] = [[], []];
  for (const side of sides) {
    memory.push(((await side.turn({ measure: 'memory', inputs: [] }, 0)).sample[0] ?? NaN) / 2 ** 20);
    const same = (await topTokens(side, ids)).filter((token, index) => token === reference[index]).length;
    agreement.push(`${((100 * same) / reference.length).toFixed(1)}%`);
    side.close();
  }
  const sizes = [ours, theirs].map((file) => statSync(file).size / 2 ** 20);
  const withRatio = ([our = NaN, their = NaN]: number[]) => `${our.toFixed(0)}, ${times(our / their)}`;
  return [...[decoding, prompt, memory, sizes].map(withRatio), agreement.join(' against ')];
}

async function main(): Promise<void> {
  const exact = exportedFile(NAME);
  const pairs = {
    '16 bits, beside F32': [exact, ggufFile()],
    '16 bits, beside BF16': [exact, quantizedGgufFile('BF16')],
    'int8, beside Q8_0': [exportedFile(NAME, 'cpu', 'int8'), quantizedGgufFile('Q8_0')],
    'int4, beside Q4_0': [exportedFile(NAME, 'cpu', 'int4'), quantizedGgufFile('Q4_0')],
  } as const;
  const model = await load(exact, { device: 'cpu' });
  const texts: string[] = JSON.parse(readFileSync(join(dirname(corpusFile()), 'texts.json'), 'utf8'));
  const ids = tokenizer(model).encode(texts.slice(0, 60).join('\n'));
  await model.dispose();
  const inFloat32 = sideFor(ggufFile(), llamaCppModule());
  const reference = await topTokens(inFloat32, ids);
  inFloat32.close();
  const rows: string[][] = [];
  for (const [title, [ours, theirs]] of Object.entries(pairs))
    rows.push([title, ...(await figuresOf(ours, theirs, ids, reference))]);
  const head = ['Decoding, tokens/s', 'Prompt, tokens/s', 'Peak MiB', 'File MiB', "float32's top token"];
  printTable(['Ours, and over theirs', ...head], rows);
}

void main();
