// POST /v1/embeddings
import { setImmediate } from 'node:timers/promises';
import { anyText, flag, oneOf, wholeNumber } from '../../values/input/options.js';
import { invalid } from '../protocol/errors.js';
import { MAX_TASK_ITEMS } from '../protocol/limits.js';
import type { InferResponse } from '../protocol/messages.js';
import { type Content, detailedRequest, type Endpoint, outputOf, promptTokensOf } from './endpoint.js';
import { ignored, listUpTo, readFields, required } from './fields.js';

/** Writing this many numbers as JSON takes a few milliseconds, after which other requests get their turn. */
const NUMBERS_PER_TURN = 2 ** 14;

/** Token ids would be those of OpenAI's tokenizer, which this model would read as other words. */
function readInput(value: unknown, where: string): string[] {
  if (!Array.isArray(value)) return [anyText(value, where)];
  if (value.length === 0) throw invalid(`${where}: it needs at least one text.`);
  if (typeof value[0] === 'number' || Array.isArray(value[0])) {
    const fix = "With LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False.";
    throw invalid(`${where}: this server takes texts, and not token ids, since each model has its own. ${fix}`);
  }
  return listUpTo(MAX_TASK_ITEMS, anyText)(value, where);
}

const lengthOf = (vector: Float32Array) => Math.sqrt(vector.reduce((sum, each) => sum + each * each, 0));

/** OpenAI's vectors have a length of 1 however short they are. So a shortened vector keeps the whole one's length. */
function shortened(vector: Float32Array, dimensions: number | undefined): Float32Array {
  if (dimensions === undefined) return vector;
  if (dimensions > vector.length) throw invalid(`dimensions: it must be at most the model's own ${vector.length}.`);
  const kept = vector.subarray(0, dimensions);
  const factor = lengthOf(vector) / (lengthOf(kept) || 1);
  return kept.map((each) => each * factor);
}

const FIELDS = {
  model: ignored,
  input: readInput,
  encoding_format: oneOf(['float', 'base64']),
  dimensions: wholeNumber(1),
  user: ignored,
  // OpenAI lacks these two, which have the names of text-embeddings-inference.
  prompt_name: anyText,
  truncate: flag,
};

async function contentOf(response: InferResponse, isBase64: boolean, dimensions?: number): Promise<Content> {
  const output = outputOf(response, 'embedding');
  const [rows = 0, width = 0] = output?.shape ?? [];
  const numbers = output?.data as Float32Array;
  const rowsPerTurn = Math.ceil(NUMBERS_PER_TURN / width);
  const entries: string[] = [];
  for (let index = 0; index < rows; index++) {
    if (index > 0 && index % rowsPerTurn === 0) await setImmediate();
    const row = shortened(numbers.subarray(index * width, (index + 1) * width), dimensions);
    const embedding = isBase64 ? Buffer.from(row.buffer, row.byteOffset, row.byteLength).toString('base64') : [...row];
    entries.push(JSON.stringify({ object: 'embedding', index, embedding }));
  }
  const tokens = promptTokensOf(response);
  const usage = JSON.stringify({ prompt_tokens: tokens, total_tokens: tokens });
  const body = `{"object":"list","model":${JSON.stringify(response.modelName)},"data":[${entries}],"usage":${usage}}`;
  return { type: 'application/json', body };
}

export const embeddings: Endpoint = {
  task: 'embed',
  translate(given) {
    const { input, encoding_format, dimensions, ...settings } = readFields(given, FIELDS);
    const request = detailedRequest({ text: required(input, 'input') }, settings);
    return { request, content: (response) => contentOf(response, encoding_format === 'base64', dimensions) };
  },
};
