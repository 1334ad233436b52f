// POST /v1/completions
import { tokenIds } from '../../formats/manifest/generation.js';
import { anyText, wholeNumber } from '../../values/input/options.js';
import { invalid } from '../protocol/errors.js';
import { codePointsIn } from '../protocol/offsets.js';
import type { Endpoint } from './endpoint.js';
import { readFields, required, unsupported } from './fields.js';
import { finiteLogprob, GENERATION_FIELDS, MAX_TOP_LOGPROBS, type Piece, translateGeneration } from './generation.js';

/** OpenAI's default for this route. A chat has none. */
const DEFAULT_MAX_TOKENS = 16;

/** A text or token ids, or a list that holds one of those. */
function readPrompt(value: unknown, where: string): string | number[] {
  const prompts = Array.isArray(value) && typeof value[0] !== 'number' ? value : [value];
  if (prompts.length !== 1) throw invalid(`${where}: this server takes one prompt. Send a request for each.`);
  return Array.isArray(prompts[0]) ? tokenIds(prompts[0], where) : anyText(prompts[0], where);
}

const FIELDS = {
  ...GENERATION_FIELDS,
  prompt: readPrompt,
  logprobs: (value: unknown, where: string) =>
    value === false ? undefined : wholeNumber(0, MAX_TOP_LOGPROBS)(value, where),
  best_of: unsupported(1),
  echo: unsupported(false),
  suffix: unsupported(''),
};

/** Tokens are keyed by their text here. Where two have the same text, the likelier one comes first and is kept. */
function byText(tokens: readonly { text: string; logprob: number }[]): Record<string, number> {
  const kept = new Map<string, number>();
  for (const { text, logprob } of tokens) if (!kept.has(text)) kept.set(text, finiteLogprob(logprob));
  return Object.fromEntries(kept);
}

/** `offset` is where the answer begins, in code points from the start of the prompt. */
function choiceWriter(offset: number) {
  return ({ text, tokens }: Piece) => {
    if (!tokens) return { text, logprobs: null };
    const text_offset = tokens.map((token) => {
      const start = offset;
      offset += codePointsIn(token.text);
      return start;
    });
    const logprobs = {
      tokens: tokens.map((token) => token.text),
      token_logprobs: tokens.map(({ logprob }) => finiteLogprob(logprob)),
      top_logprobs: tokens.map((token) => byText([...token.alternatives, token])),
      text_offset,
    };
    return { text, logprobs };
  };
}

export const completions: Endpoint = {
  task: 'generate',
  translate(given) {
    const { prompt, logprobs, max_tokens = DEFAULT_MAX_TOKENS, ...fields } = readFields(given, FIELDS);
    const isText = typeof prompt === 'string';
    const source = isText ? { text_input: prompt } : { input_ids: required(prompt, 'prompt') };
    const choice = choiceWriter(isText && logprobs !== undefined ? codePointsIn(prompt) : 0);
    const object = 'text_completion';
    const wording = { idPrefix: 'cmpl', object, chunkObject: object, choice, chunkChoice: choice };
    return translateGeneration(fields, { ...source, max_tokens, logprobs }, wording);
  },
};
