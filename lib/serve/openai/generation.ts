// What chat completions and plain completions share: their settings, and the frame of their answers.
import { randomUUID } from 'node:crypto';
import { seedOption } from '../../batching/settings/run-options.js';
import type { Token } from '../../generate/index.js';
import { MAX_STOPS } from '../../generate/options.js';
import {
  anyText,
  flag,
  numberFrom,
  type OptionCheck,
  oneOf,
  record,
  satisfying,
  wholeNumber,
} from '../../values/input/options.js';
import type { InferResponse } from '../protocol/messages.js';
import type { Fields } from '../protocol/read-request.js';
import { detailedRequest, jsonContent, outputOf, promptTokensOf, type Translation, textsOf } from './endpoint.js';
import { type Checked, ignored, listUpTo, readFields, required, unsupported } from './fields.js';

/** OpenAI's own limit on the alternatives of a token. */
export const MAX_TOP_LOGPROBS = 20;
const ANY_OBJECT = { type: 'object' };

const JSON_SCHEMA_FIELDS = { schema: record, name: ignored, description: ignored, strict: ignored };

/** Gives the JSON Schema that the answer must fit, if there is one. */
function readResponseFormat(value: unknown, where: string): object | undefined {
  const checks = {
    type: oneOf(['text', 'json_object', 'json_schema']),
    json_schema: (inner: unknown, place: string) => readFields(inner, JSON_SCHEMA_FIELDS, place),
  };
  const { type, json_schema } = readFields(value, checks, where);
  if (required(type, `${where}.type`) === 'json_schema')
    return required(json_schema, `${where}.json_schema`).schema ?? ANY_OBJECT;
  if (json_schema) oneOf(['json_schema'])(type, `${where}.type`);
  return type === 'json_object' ? ANY_OBJECT : undefined;
}

const readStop: OptionCheck<string[]> = (value, where) =>
  typeof value === 'string' ? [value] : listUpTo(MAX_STOPS, anyText)(value, where);

function readLogitBias(value: unknown, where: string): Record<string, unknown> {
  const biases = record(value, where);
  for (const bias of Object.values(biases)) numberFrom(-100, 100)(bias, where);
  return biases;
}

const anyNumber = satisfying<number>('a number', (value) => typeof value === 'number');

export const GENERATION_FIELDS = {
  model: ignored,
  max_tokens: wholeNumber(0),
  temperature: numberFrom(0, 2),
  top_p: numberFrom(0, 1),
  frequency_penalty: numberFrom(-2, 2),
  presence_penalty: numberFrom(-2, 2),
  logit_bias: readLogitBias,
  seed: seedOption,
  stop: readStop,
  prompt_cache_key: anyText,
  response_format: readResponseFormat,
  stream: flag,
  stream_options: (value: unknown, where: string) =>
    readFields(value, { include_usage: flag, include_obfuscation: ignored }, where),
  n: unsupported(1),
  user: ignored,
  // OpenAI lacks these four, which other servers have under the same names. The generator checks their ranges.
  top_k: anyNumber,
  min_p: anyNumber,
  min_tokens: anyNumber,
  repetition_penalty: anyNumber,
};

/** The text of some tokens. `tokens` is set if the client asked for log-probabilities. */
export interface Piece {
  readonly text: string;
  readonly tokens: readonly Required<Token>[] | undefined;
}

/** How one of the two routes words its answer. */
export interface Wording {
  readonly idPrefix: string;
  readonly object: string;
  readonly chunkObject: string;
  choice(piece: Piece): object;
  chunkChoice(piece: Piece): object;
  /** The choice of a chunk that comes before the first token. */
  readonly opening?: object;
}

/** JSON has no -Infinity, so an impossible token's log-probability arrives as null. OpenAI writes this number for it. */
export const finiteLogprob = (logprob: number | null): number => logprob ?? -9999;

/** `own` holds the parameters that only one route has: the prompt, and `logprobs` as a count of alternatives. */
export function translateGeneration(
  fields: Checked<typeof GENERATION_FIELDS>,
  own: Fields,
  wording: Wording,
): Translation {
  const { response_format: schema, stream, stream_options, top_p, ...settings } = fields;
  // OpenAI allows a top_p of 0, which leaves only the likeliest token.
  const nucleus = top_p === 0 ? { top_k: 1 } : { top_p };
  const request = detailedRequest({}, { ...settings, ...nucleus, schema, ...own });
  const id = `${wording.idPrefix}-${randomUUID()}`;
  const created = Math.floor(Date.now() / 1000);
  let completionTokens = 0;

  function read(response: InferResponse): Piece {
    completionTokens += outputOf(response, 'output_ids')?.data.length ?? 0;
    const tokens = own.logprobs === undefined ? undefined : textsOf(response, 'tokens').map((json) => JSON.parse(json));
    return { text: textsOf(response, 'text_output').join(''), tokens };
  }

  function usageOf(response: InferResponse) {
    const prompt_tokens = promptTokensOf(response);
    return { prompt_tokens, completion_tokens: completionTokens, total_tokens: prompt_tokens + completionTokens };
  }

  const reasonOf = (response: InferResponse) =>
    textsOf(response, 'finish_reason')[0] === 'length' ? 'length' : 'stop';
  const choicesOf = (choice: object, finish_reason: string | null) => [{ index: 0, ...choice, finish_reason }];

  if (!stream) {
    const content = (response: InferResponse) => {
      const choices = choicesOf(wording.choice(read(response)), reasonOf(response));
      const model = response.modelName;
      return jsonContent({ id, object: wording.object, created, model, choices, usage: usageOf(response) });
    };
    return { request, content };
  }

  const includesUsage = stream_options?.include_usage ?? false;
  let { opening } = wording;
  const events = (part: InferResponse, isLast: boolean) => {
    const chunk = (choices: object[], usage: object | null = null) => {
      const head = { id, object: wording.chunkObject, created, model: part.modelName };
      return JSON.stringify({ ...head, choices, ...(includesUsage && { usage }) });
    };
    const chunks = opening ? [chunk(choicesOf(opening, null))] : [];
    opening = undefined;
    const piece = read(part);
    if (isLast || piece.text !== '' || piece.tokens)
      chunks.push(chunk(choicesOf(wording.chunkChoice(piece), isLast ? reasonOf(part) : null)));
    if (isLast && includesUsage) chunks.push(chunk([], usageOf(part)));
    return isLast ? [...chunks, '[DONE]'] : chunks;
  };
  return { request, events };
}
