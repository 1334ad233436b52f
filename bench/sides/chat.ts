// One runtime answering a chat's next turn, in a process of its own. Each line of standard input asks for one turn.
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import type * as Generate from '../../dist/generate/index.js';
import type * as Torch from '../../dist/index.js';
import type { Turn } from '../support/side.js';

export interface Chat {
  /** With the one token of its answer, `history` is what the earlier turn leaves in the cache. */
  inputs: { history: number[]; added: number[] };
}

/** Starts a chat with empty caches. Its function gives the first token of the answer to a whole prompt. */
type NewChat = () => Promise<(prompt: number[]) => Promise<number>>;

const open = createRequire(__filename);

async function ours(file: string): Promise<NewChat> {
  const { load }: typeof Torch = open('../../dist/index.js');
  const { generator }: typeof Generate = open('../../dist/generate/index.js');
  const model = await load(file, { device: 'cpu' });
  let lm = generator(model);
  return async () => {
    await lm.close();
    lm = generator(model, { endTokens: [] });
    return async (prompt) => {
      for await (const { id } of lm.generate(prompt, { maxTokens: 1 })) return id;
      return -1;
    };
  };
}

async function llamaCpp(modelPath: string, entry: string): Promise<NewChat> {
  const { getLlama } = await import(entry);
  const llama = await getLlama({ gpu: false, build: 'never', logLevel: 'error', maxThreads: availableParallelism() });
  const model = await llama.loadModel({ modelPath });
  const sequence = (await model.createContext({ contextSize: 1024, threads: availableParallelism() })).getSequence();
  return async () => {
    await sequence.clearHistory();
    return async (prompt) => {
      for await (const id of sequence.evaluate(prompt.slice(sequence.nextTokenIndex), { temperature: 0 })) return id;
      return -1;
    };
  };
}

async function main(file = '', entry?: string): Promise<void> {
  const newChat = await (entry ? llamaCpp(file, entry) : ours(file));
  for await (const line of createInterface({ input: process.stdin })) {
    const { history, added } = (JSON.parse(line).workload as Chat).inputs;
    const firstToken = await newChat();
    const answer = await firstToken(history);
    const start = performance.now();
    const next = await firstToken([...history, answer, ...added]);
    const turn: Turn = { milliseconds: performance.now() - start, sample: [answer, next] };
    console.log(JSON.stringify(turn));
  }
}

void main(...process.argv.slice(2));
