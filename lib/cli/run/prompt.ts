// `run --prompt`: a text for a file that `export` made, and an answer that a person can read.
import { type Command, InvalidArgumentError } from 'commander';
import { generator, tokenizer } from '../../generate/index.js';
import type { Model } from '../../index.js';
import { say } from '../../install/progress.js';
import { TorchError } from '../../support/errors.js';
import { classifier, embedder, reranker, tagger } from '../../tasks/index.js';
import { parseCount, repeated } from '../model-options.js';
import { print, printable, write } from '../output.js';
import { printResult } from './result-line.js';

export interface PromptFlags {
  prompt?: string;
  pair?: string;
  chat?: boolean;
  maxTokens?: number;
  temperature?: number;
  topK?: number;
  topP?: number;
  seed?: number;
  stop?: string[];
  json?: boolean;
}

const GENERATION_FLAGS = ['chat', 'maxTokens', 'temperature', 'topK', 'topP', 'seed', 'stop'] as const;
const DEFAULT_MAX_TOKENS = 256;

const formatFlag = (name: string) => `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

export function parseNumber(text: string): number {
  if (text.trim() !== '' && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('It must be a number.');
}

export function addPromptOptions(command: Command): Command {
  return command
    .option('--prompt <text>', 'a text in place of the input, for a file that holds its tokenizer')
    .option('--pair <text>', 'a second text, such as the passage that a reranker scores')
    .option('--chat', "generate: send the prompt as a user's message, through the chat template")
    .option('--max-tokens <count>', `generate: the longest answer (default: ${DEFAULT_MAX_TOKENS})`, parseCount)
    .option('--temperature <number>', "generate: 0 is greedy (default: the model's)", parseNumber)
    .option('--top-k <count>', 'generate: draw among this many tokens; classify: give this many labels', parseNumber)
    .option('--top-p <share>', 'generate: draw among the tokens that hold this probability', parseNumber)
    .option('--seed <number>', 'generate: draw the same tokens again', parseNumber)
    .option('--stop <text>', 'generate: end at this text; may be repeated', repeated);
}

export function refuseFlags<Flags>(flags: Flags, names: readonly (keyof Flags & string)[], reason: string): void {
  const given = names.find((name) => flags[name] !== undefined);
  if (given) throw new TorchError('ERR_TORCH_ARGUMENT', `${formatFlag(given)} ${reason}`);
}

export function refusePromptFlags(flags: PromptFlags): void {
  refuseFlags(flags, ['pair', ...GENERATION_FLAGS], 'goes with --prompt.');
}

async function generate(model: Model, content: string, flags: PromptFlags): Promise<void> {
  const { chat, maxTokens = DEFAULT_MAX_TOKENS, temperature, topK, topP, seed, stop, json } = flags;
  refuseFlags(flags, ['pair'], 'is not for a model that generates.');
  const prompt = chat ? [{ role: 'user', content }] : content;
  const generation = generator(model).generate(prompt, { maxTokens, temperature, topK, topP, seed, stop });
  const answer = { text: '', ids: [] as number[] };
  for await (const { id, text } of generation) {
    answer.text += text;
    answer.ids.push(id);
    const shown = process.stdout.isTTY ? text.split('\t').map(printable).join('\t') : text;
    if (!json) await write(shown);
  }
  const { finishReason } = generation;
  await print(json ? JSON.stringify({ ...answer, finishReason }) : '');
  if (finishReason === 'length' && !json && flags.maxTokens === undefined)
    say('The answer was cut short. See --max-tokens.');
}

async function readText(model: Model, text: string, flags: PromptFlags): Promise<unknown> {
  const { pair, topK } = flags;
  const task = model.manifest.get('task');
  const classifies = task === 'text-classification';
  refuseFlags(
    flags,
    GENERATION_FLAGS.filter((name) => !classifies || name !== 'topK'),
    'is for a model that generates.',
  );
  if (classifies) return await classifier(model).classify(text, { pair, topK });
  if (pair === undefined && task === 'token-classification') return await tagger(model).entities(text);
  if (pair === undefined && (task === 'embeddings' || task === 'image-embeddings')) {
    return { embedding: (await embedder(model).embed(text)).map((row) => [...row]) };
  }
  // Without `prompting`, a reranker's file may not say how to make a score, and its own result is shown.
  if (pair !== undefined && task === 'reranking' && model.manifest.get('prompting')) {
    return { scores: (await reranker(model).rerank(text, [pair])).map(({ score }) => score) };
  }
  return await model.run(tokenizer(model).inputs(text, { pair }));
}

export async function runPrompt(model: Model, text: string, flags: PromptFlags): Promise<void> {
  if (model.manifest.get('generation')) return await generate(model, text, flags);
  await printResult(await readText(model, text, flags), true);
}
