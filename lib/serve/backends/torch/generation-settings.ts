// A request's parameters as options of `generate`, under the names that Triton's language back ends use.
import type { GenerateOptions } from '../../../generate/index.js';
import { parseJson } from '../../../support/json.js';
import { isPlainObject } from '../../../support/objects.js';
import { invalid, quote } from '../../protocol/errors.js';
import { MAX_JSON_DEPTH, MAX_TENSORS } from '../../protocol/limits.js';
import { PROTOCOL_PARAMETER } from '../../protocol/messages.js';
import { type Fields, mistyped } from '../../protocol/read-request.js';

const OPTIONS = new Map<string, keyof GenerateOptions>([
  ['max_tokens', 'maxTokens'],
  ['min_tokens', 'minTokens'],
  ['temperature', 'temperature'],
  ['top_k', 'topK'],
  ['top_p', 'topP'],
  ['min_p', 'minP'],
  ['repetition_penalty', 'repetitionPenalty'],
  ['no_repeat_ngram_size', 'noRepeatNgramSize'],
  ['frequency_penalty', 'frequencyPenalty'],
  ['presence_penalty', 'presencePenalty'],
  ['logit_bias', 'logitBias'],
  ['beam_width', 'beams'],
  ['num_beams', 'beams'],
  ['length_penalty', 'lengthPenalty'],
  ['schema', 'schema'],
  ['prompt_cache_key', 'cacheKey'],
  ['chat_template_kwargs', 'templateVariables'],
  ['seed', 'seed'],
  ['random_seed', 'seed'],
  ['stop', 'stop'],
  ['stop_words', 'stop'],
]);

const TEXT_OPTIONS: readonly unknown[] = ['stop', 'cacheKey'];
const NESTED_OPTIONS: readonly unknown[] = ['logitBias', 'schema', 'templateVariables'];

/** Unsupported settings that clients send by default. Each is accepted at the value that has no effect. */
const NEUTRAL_VALUES = new Map<string, unknown>([
  ['n', 1],
  ['exclude_input_in_output', true],
]);

/** Some clients must fill every field, and send empty texts for none. */
function withoutBlanks(value: unknown): unknown {
  if (!Array.isArray(value)) return value === '' || value === null ? undefined : value;
  const items = value.filter((item) => item !== '');
  return items.length > 0 ? items : undefined;
}

/** Triton's sample clients send numbers and flags as text. */
export function unquoted(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (/^(true|false)$/i.test(value)) return value.toLowerCase() === 'true';
  return value.trim() !== '' && Number.isFinite(Number(value)) ? Number(value) : value;
}

/** Parses a nested value that came as JSON text, since the protocol's parameters can only be scalars. */
export function nested(value: unknown): unknown {
  return typeof value === 'string' ? parseJson(value, { maxDepth: MAX_JSON_DEPTH, maxValues: MAX_TENSORS }) : value;
}

/** A setting that would be ignored is refused. The generator checks the values. */
export function generateOptions({ sampling_parameters: given, ...fields }: Fields): GenerateOptions {
  const more = nested(withoutBlanks(given)) ?? {};
  if (!isPlainObject(more)) throw mistyped('"sampling_parameters"', 'a JSON object', more);
  const options: Record<string, unknown> = {};
  for (const [name, raw] of Object.entries({ ...fields, ...more })) {
    const option = OPTIONS.get(name);
    const value = withoutBlanks(TEXT_OPTIONS.includes(option) ? raw : unquoted(raw));
    if (
      value === undefined ||
      name === 'messages' ||
      PROTOCOL_PARAMETER.test(name) ||
      NEUTRAL_VALUES.get(name) === value
    )
      continue;
    if (!option)
      throw invalid(`${quote(name)} is not applied here. The settings are: ${[...OPTIONS.keys()].join(', ')}.`);
    options[option] = NESTED_OPTIONS.includes(option) ? nested(value) : option === 'topK' && value === -1 ? 0 : value;
  }
  return options;
}

/** Replaces the option's name in an error by the name that clients use. */
export function withClientNames(message: string, names: Iterable<[string, string]> = OPTIONS): string {
  return message.replace(
    /^options\.(\w+)/,
    (whole, option) => [...names].find(([, each]) => each === option)?.[0] ?? whole,
  );
}
