import { seedOption } from '../batching/settings/run-options.js';
import { SAMPLING_CHECKS, tokenId, tokenIds } from '../formats/manifest/generation.js';
import type { Manifest } from '../formats/manifest/manifest.js';
import { argumentError } from '../values/input/mismatch.js';
import { abortSignal, listOf, readOptions, record, wholeNumber } from '../values/input/options.js';

export interface ChatMessage {
  role: string;
  content: string;
}

/** Token ids. Where the file holds a tokenizer, also text or chat messages. */
export type Prompt = string | readonly ChatMessage[] | ArrayLike<number | bigint>;

export interface GeneratorOptions {
  /** Generations that run at once, and so share a step. Others wait. Default 16. */
  maxBatchSize?: number;
  /** Generations that may wait; more are refused with ERR_TORCH_QUEUE_FULL. Default 1,000. */
  maxQueueSize?: number;
  /** The most tokens of a prompt and its answer together. Default: the model's. With `maxBatchSize` it bounds memory. */
  contextLength?: number;
  /** The most tokens of a prompt that one model call reads. Fewer make the others wait less. Default 128. */
  promptChunk?: number;
  /** The tokens that end a generation. Default: the model's. */
  endTokens?: readonly number[];
}

export interface GenerateOptions {
  /** Default: until the end token, or until the context is full. */
  maxTokens?: number;
  /** 0 is greedy. Default: the model's, which is greedy unless its generation_config.json samples. */
  temperature?: number;
  /** Draws among this many of the likeliest tokens. 0 is all. */
  topK?: number;
  /** Draws among the fewest likeliest tokens whose probabilities add up to this. */
  topP?: number;
  seed?: number | bigint;
  /** Texts and token ids that end the generation. They are not yielded. */
  stop?: string | readonly (string | number)[];
  signal?: AbortSignal;
  /** What the encoder of an encoder-decoder model reads, with one row. */
  inputs?: Readonly<Record<string, unknown>>;
}

const GENERATOR_CHECKS = {
  maxBatchSize: wholeNumber(1),
  maxQueueSize: (value: unknown, where: string) => (value === Infinity ? value : wholeNumber(1)(value, where)),
  contextLength: wholeNumber(1),
  promptChunk: wholeNumber(1),
  endTokens: tokenIds,
};

const DEFAULTS = {
  maxBatchSize: 16,
  maxQueueSize: 1000,
  contextLength: 2048,
  promptChunk: 128,
  /** A list among them is a choice, which the model makes. */
  startTokens: [] as (number | number[])[],
  endTokens: [] as number[],
  bannedTokens: [] as number[],
  bannedFirstTokens: [] as number[],
  temperature: 0,
  topK: 0,
  topP: 1,
  sharesSteps: true,
};

/** @internal */
export type Settings = Readonly<typeof DEFAULTS>;

/** @internal The caller's options over what the file records. */
export function readSettings(manifest: Manifest, options: unknown): Settings {
  const stored = manifest.get('generation') ?? {};
  const given = readOptions('options', options, GENERATOR_CHECKS);
  if (given.contextLength && stored.contextLength && given.contextLength > stored.contextLength) {
    throw argumentError(
      'options.contextLength',
      `at most the model's own ${stored.contextLength}`,
      given.contextLength,
    );
  }
  return { ...DEFAULTS, ...stored, ...given };
}

function readStop(value: unknown, where: string): string | number {
  if (typeof value === 'number' || typeof value === 'bigint') return tokenId(value, where);
  if (typeof value === 'string' && value !== '') return value;
  throw argumentError(where, 'a text that is not empty, or a token id', value);
}

/** Each is looked for after each token. */
const MAX_STOPS = 256;

function readStops(value: unknown, where: string): (string | number)[] {
  if (!Array.isArray(value)) return [readStop(value, where)];
  if (value.length > MAX_STOPS) throw argumentError(where, `at most ${MAX_STOPS} items`, value);
  return listOf(readStop)(value, where);
}

const GENERATE_CHECKS = {
  maxTokens: (value: unknown, where: string) => (value === Infinity ? value : wholeNumber(0)(value, where)),
  ...SAMPLING_CHECKS,
  seed: seedOption,
  stop: readStops,
  signal: abortSignal,
  inputs: record,
};

/** @internal */
export const readGenerateOptions = (options: unknown) => readOptions('options', options, GENERATE_CHECKS);
