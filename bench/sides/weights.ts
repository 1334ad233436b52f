// One runtime with one file of SmolLM2, in a process of its own. Each line of standard input asks for one turn.
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import type * as Generate from '../../dist/generate/index.js';
import type * as Torch from '../../dist/index.js';
import type { Turn } from '../support/side.js';

/** What to measure: the time for each token after the first, or for the prompt, the top token after each prefix, or memory. */
export type Order =
  | { measure: 'decoding'; inputs: number[]; tokens: number }
  | { measure: 'prompt' | 'prefixes'; inputs: number[] }
  | { measure: 'memory'; inputs: [] };

/** Generates greedily from an empty cache, or with `continues` from that of the last call, whose prompt this one extends. */
type Runtime = (prompt: number[], continues?: boolean) => AsyncIterable<number>;

const open = createRequire(__filename);

async function ours(file: string): Promise<Runtime> {
  const { load }: typeof Torch = open('../../dist/index.js');
  const { generator }: typeof Generate = open('../../dist/generate/index.js');
  const model = await load(file, { device: 'cpu' });
  let lm = generator(model);
  return async function* (prompt, continues) {
    if (!continues) {
      await lm.close();
      lm = generator(model, { endTokens: [] });
    }
    const options = { temperature: 0, maxTokens: continues ? 1 : 256, cacheKey: 'prefixes' };
    for await (const { id } of lm.generate(prompt, options)) yield id;
  };
}

async function llamaCpp(modelPath: string, entry: string): Promise<Runtime> {
  const { getLlama } = await import(entry);
  const llama = await getLlama({ gpu: false, build: 'never', logLevel: 'error', maxThreads: availableParallelism() });
  const model = await llama.loadModel({ modelPath });
  const sequence = (await model.createContext({ contextSize: 1024, threads: availableParallelism() })).getSequence();
  return async function* (prompt, continues) {
    if (!continues) await sequence.clearHistory();
    yield* sequence.evaluate(prompt.slice(sequence.nextTokenIndex), { temperature: 0, yieldEogToken: true });
  };
}

/** The first tokens, and when each came. */
async function take(count: number, tokens: AsyncIterable<number>): Promise<{ ids: number[]; times: number[] }> {
  const [ids, times]: [number[], number[]] = [[], []];
  for await (const id of tokens) {
    times.push(performance.now());
    if (ids.push(id) === count) break;
  }
  return { ids, times };
}

async function takeTurn(generate: Runtime, order: Order): Promise<Turn> {
  const { inputs } = order;
  if (order.measure === 'memory') return { milliseconds: 0, sample: [process.resourceUsage().maxRSS * 1024] };
  if (order.measure === 'prefixes') {
    const sample: number[] = [];
    for (let end = 1; end <= inputs.length; end++)
      sample.push(...(await take(1, generate(inputs.slice(0, end), end > 1))).ids);
    return { milliseconds: 0, sample };
  }
  const start = performance.now();
  const { ids, times } = await take(order.measure === 'decoding' ? order.tokens : 1, generate(inputs));
  const [first = NaN, last = NaN] = [times[0], times.at(-1)];
  const milliseconds = order.measure === 'prompt' ? (first - start) / inputs.length : (last - first) / (ids.length - 1);
  return { milliseconds, sample: ids };
}

async function main(file = '', entry?: string): Promise<void> {
  const generate = await (entry ? llamaCpp(file, entry) : ours(file));
  for await (const line of createInterface({ input: process.stdin }))
    console.log(JSON.stringify(await takeTurn(generate, JSON.parse(line).workload)));
}

void main(...process.argv.slice(2));
