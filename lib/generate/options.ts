import { seedOption } from '../batching/settings/run-options.js';
import {
  CALLER_CHECKS,
  finiteNumber,
  type GenerationSection,
  tokenId,
  tokenIds,
} from '../formats/manifest/generation.js';
import type { Manifest } from '../formats/manifest/manifest.js';
import { argumentError } from '../values/input/mismatch.js';
import { abortSignal, listOf, readOptions, record, text, wholeNumber } from '../values/input/options.js';
import type { ChatMessage } from './chat-template.js';

/** Token ids. Where the file holds a tokenizer, also text or chat messages. */
export type Prompt = string | readonly ChatMessage[] | ArrayLike<number | bigint>;

export interface GeneratorOptions {
  /** Generations that run at once, and so share a step. Others wait. Default 16. */
  maxBatchSize?: number;
  /** Generations that may wait; more are refused with ERR_TORCH_QUEUE_FULL. Default 1,000. */
  maxQueueSize?: number;
  /** The most tokens of a prompt and its answer together. Default: the model's. */
  contextLength?: number;
  /** The most prompt tokens that one step reads. Fewer make the other callers wait less. Default 128. */
  promptChunk?: number;
  /** Bounds the KV cache on each device, reusable prefixes included. By default only those are bounded, by 512 MiB. */
  maxCacheBytes?: number;
  /** The tokens that end a generation. Default: the model's. */
  endTokens?: readonly number[];
}

/** Where the model's generation_config.json has such a setting, that is the default. */
export interface GenerateOptions {
  /** Default: until the end token, or until the context is full. */
  maxTokens?: number;
  /** No end token comes before this many. */
  minTokens?: number;
  /** 0 is greedy. */
  temperature?: number;
  /** Draws among this many of the likeliest tokens. 0 is all. */
  topK?: number;
  /** Draws among the fewest likeliest tokens whose probabilities add up to this. */
  topP?: number;
  /** Draws among the tokens that have at least this share of the likeliest one's probability. */
  minP?: number;
  seed?: number | bigint;
  /** Above 1, makes the tokens of the prompt and the answer less likely. */
  repetitionPenalty?: number;
  /** No run of this many tokens comes twice. */
  noRepeatNgramSize?: number;
  /** Is taken from a token's logit for each time that the answer has it. */
  frequencyPenalty?: number;
  /** Is taken from a token's logit if the answer has it. */
  presencePenalty?: number;
  /** By token id, what to add to its logit. `-Infinity` bans it. */
  logitBias?: Readonly<Record<number, number>> | ReadonlyMap<number, number>;
  /** Above 1, searches with this many beams. A token comes once every beam agrees on it. */
  beams?: number;
  /** A finished beam's score is divided by its length to this power. */
  lengthPenalty?: number;
  /** A JSON Schema that the text will fit. One that cannot be enforced is refused. */
  schema?: object | boolean;
  /** Gives each token its `logprob`, and this many `alternatives`. */
  logprobs?: number;
  /** Callers with the same key reuse any prefix that their prompts have in common. */
  cacheKey?: string;
  /** Given to the chat template, such as `enable_thinking` or `tools`. */
  templateVariables?: Readonly<Record<string, unknown>>;
  /** Texts and token ids that end the generation. They are not yielded. */
  stop?: string | readonly (string | number)[];
  signal?: AbortSignal;
  /** What the encoder of an encoder-decoder model reads, with one row. */
  inputs?: Readonly<Record<string, unknown>>;
}

const orInfinity = (value: unknown, where: string) => (value === Infinity ? value : wholeNumber(1)(value, where));

const GENERATOR_CHECKS = {
  maxBatchSize: wholeNumber(1),
  maxQueueSize: orInfinity,
  contextLength: wholeNumber(1),
  promptChunk: wholeNumber(1),
  maxCacheBytes: orInfinity,
  endTokens: tokenIds,
};

const DEFAULTS = {
  maxBatchSize: 16,
  maxQueueSize: 1000,
  contextLength: 2048,
  promptChunk: 128,
  maxCacheBytes: Infinity,
  /** An entry that is a list of ids lets the model pick one of them. Whisper detects the language this way. */
  startTokens: [] as (number | number[])[],
  endTokens: [] as number[],
};

/** @internal */
export type GeneratorSettings = Readonly<GenerationSection & typeof DEFAULTS>;

/** @internal The caller's options over the manifest's settings. */
export function readGeneratorSettings(manifest: Manifest, options: unknown): GeneratorSettings {
  const stored = manifest.get('generation') ?? {};
  const given = readOptions('options', options, GENERATOR_CHECKS);
  if (given.contextLength && stored.contextLength && given.contextLength > stored.contextLength) {
    const expected = `at most the model's own ${stored.contextLength}`;
    throw argumentError('options.contextLength', expected, given.contextLength);
  }
  return { ...DEFAULTS, ...stored, ...given };
}

function readStop(value: unknown, where: string): string | number {
  if (typeof value === 'number' || typeof value === 'bigint') return tokenId(value, where);
  if (typeof value === 'string' && value !== '') return value;
  throw argumentError(where, 'a text that is not empty, or a token id', value);
}

/** @internal Every stop is looked for after every token. */
export const MAX_STOPS = 256;
const MAX_ALTERNATIVES = 1024;

function readStops(value: unknown, where: string): (string | number)[] {
  if (!Array.isArray(value)) return [readStop(value, where)];
  if (value.length > MAX_STOPS) throw argumentError(where, `at most ${MAX_STOPS} items`, value);
  return listOf(readStop)(value, where);
}

function readBiases(value: unknown, where: string): [id: number, bias: number][] {
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(record(value, where));
  return entries.map(([key, bias]) => [
    tokenId(typeof key === 'string' && /^\d+$/.test(key) ? Number(key) : key, `${where}: a key`),
    bias === -Infinity ? bias : finiteNumber(bias, `${where}[${key}]`),
  ]);
}

const GENERATE_CHECKS = {
  ...CALLER_CHECKS,
  seed: seedOption,
  frequencyPenalty: finiteNumber,
  presencePenalty: finiteNumber,
  logitBias: readBiases,
  schema: (value: unknown) => value,
  logprobs: wholeNumber(0, MAX_ALTERNATIVES),
  cacheKey: text,
  templateVariables: record,
  stop: readStops,
  signal: abortSignal,
  inputs: record,
};

const OVERRIDES = Symbol('overrides');

interface Overrides extends Pick<GenerationSection, 'startTokens' | 'timestamps'> {
  /** Is told the token that the model picks where a start token is a list of ids. */
  onPick?(id: number): void;
}

/** @internal Adds to a generation's options the settings that only this package gives. They are not checked. */
export const withOverrides = (options: GenerateOptions, overrides: Overrides): GenerateOptions =>
  Object.assign({ [OVERRIDES]: overrides }, options);

/** @internal One generation's options over the generator's settings. */
export const readSettings = (generator: GeneratorSettings, options: unknown) => ({
  ...generator,
  ...readOptions('options', options, GENERATE_CHECKS),
  ...(options as { [OVERRIDES]?: Overrides } | undefined)?.[OVERRIDES],
});

/** @internal */
export type Settings = Readonly<ReturnType<typeof readSettings>>;
