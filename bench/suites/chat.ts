// SmolLM2 as a chat service uses it: a next turn beside node-llama-cpp, an answer under a schema, and the cache's size.
import { join } from 'node:path';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { load, type Model } from '../../dist/index.js';
import { exportedFile } from '../../scripts/real.js';
import type { Chat } from '../sides/chat.js';
import { ggufFile, llamaCppModule, root } from '../support/files.js';
import { median, printTable, times } from '../support/report.js';
import { compare, Side } from '../support/side.js';

const STORY = 'The ferry left at dawn, and the town behind it grew small. Nobody on board knew where it would land. ';
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
/** 30 layers, keys and values, 3 heads of 64 floats. */
const BYTES_PER_TOKEN = 30 * 2 * 3 * 64 * 4;
const PERSON = {
  type: 'object',
  properties: {
    name: { type: 'string' },
    age: { type: 'integer', minimum: 0 },
    job: { type: 'string', maxLength: 40 },
  },
  required: ['name', 'age', 'job'],
};

async function nextTurn(file: string, ids: number[]): Promise<string[]> {
  const script = join(root, 'bench', 'sides', 'chat.ts');
  const sides = [[file], [ggufFile(), llamaCppModule()]].map(
    (args) => new Side(process.execPath, [...process.execArgv, script, ...args]),
  );
  const chat: Chat = { inputs: { history: ids.slice(0, 511), added: ids.slice(512, 528) } };
  const entrants = sides.map((side) => [side, chat] as const);
  const [ours = NaN, theirs = NaN] = await compare(entrants, 0, ROUNDS);
  for (const side of sides) side.close();
  const figure = `${ours.toFixed(0)} ms, ${times(ours / theirs)} node-llama-cpp's time`;
  return ['First token of a turn that adds 16 tokens to 512', figure];
}

async function underSchema(model: Model): Promise<string[]> {
  const chat = [{ role: 'user', content: 'List ten people as JSON, each with a name, an age and a job.' }];
  const rate = async (schema?: object) => {
    await using lm = generator(model, { endTokens: [] });
    const start = performance.now();
    for await (const _ of lm.generate(chat, { maxTokens: 64, ...(schema && { schema }) }));
    return (1000 * lm.stats().tokens) / (performance.now() - start);
  };
  const schema = { type: 'array', items: PERSON, minItems: 10 };
  const first = await rate(schema);
  const ratios: number[] = [];
  for (let round = 0; round < ROUNDS; round++) ratios.push((await rate(schema)) / (await rate()));
  const cold = times(first / (await rate()));
  return ['Tokens a second with a schema', `${times(median(ratios))} those without; ${cold} on its first use`];
}

async function cacheSize(model: Model, ids: number[]): Promise<string[]> {
  await using lm = generator(model, { endTokens: [] });
  const long = lm.generate(ids.slice(0, 4000));
  await long.next();
  const short = Array.from({ length: 15 }, (_, index) => lm.generate(ids.slice(index, index + 20)));
  await Promise.all(short.map((each) => each.next()));
  const { cacheBytes, promptTokens, tokens } = lm.stats();
  await Promise.all([long, ...short].map((each) => each.return?.()));
  const ratio = cacheBytes / (promptTokens + tokens) / BYTES_PER_TOKEN;
  return ['Cache for one caller of 4,000 tokens and 15 of 20', `${times(ratio)} what their tokens need`];
}

async function main(): Promise<void> {
  const file = exportedFile('HuggingFaceTB/SmolLM2-135M-Instruct');
  await using model = await load(file, { device: 'cpu' });
  const ids = tokenizer(model).encode(STORY.repeat(200));
  const rows = [await nextTurn(file, ids), await underSchema(model), await cacheSize(model, ids)];
  printTable(['SmolLM2-135M-Instruct', 'Ours'], rows);
}

void main();
