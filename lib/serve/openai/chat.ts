// POST /v1/chat/completions
import type { ChatMessage } from '../../generate/index.js';
import { anyText, flag, oneOf, record, wholeNumber } from '../../values/input/options.js';
import { invalid, quote } from '../protocol/errors.js';
import type { Endpoint } from './endpoint.js';
import { ignored, listUpTo, readFields, required, unsupported } from './fields.js';
import {
  finiteLogprob,
  GENERATION_FIELDS,
  MAX_TOP_LOGPROBS,
  type Piece,
  translateGeneration,
  type Wording,
} from './generation.js';

/** Bounds the work of a chat template, which runs on the event loop. It applies to a message's parts too. */
const MAX_MESSAGES = 2048;
const MAX_VARIABLES_CHARACTERS = 2 ** 17;

function readPart(value: unknown, where: string) {
  const { type, text } = record(value, where);
  if (type === 'text') return { type, text: anyText(text, `${where}.text`) };
  const kind = quote(anyText(type, `${where}.type`));
  throw invalid(`${where}.type: this server does not support ${kind} parts. Send only "text" parts.`);
}

const MESSAGE_FIELDS = {
  role: oneOf(['system', 'developer', 'user', 'assistant']),
  content: (value: unknown, where: string) =>
    Array.isArray(value) ? listUpTo(MAX_MESSAGES, readPart)(value, where) : anyText(value, where),
  name: anyText,
  reasoning_content: anyText,
  tool_calls: unsupported([]),
  tool_call_id: unsupported(),
  function_call: unsupported(),
  audio: unsupported(),
  refusal: unsupported(''),
  // Programs send an earlier answer back whole, with these fields in it.
  annotations: ignored,
  parsed: ignored,
};

function readMessage(value: unknown, where: string): ChatMessage {
  const { role, content, ...rest } = readFields(value, MESSAGE_FIELDS, where);
  return {
    ...rest,
    // Chat templates know the developer's instructions as the system's, and many drop a role that they do not know.
    role: role === 'developer' ? 'system' : required(role, `${where}.role`),
    content: required(content, `${where}.content`),
  };
}

function readVariables(value: unknown, where: string): object {
  // An integer beyond 2^53 is read as a bigint, which JSON.stringify refuses.
  const { length } = JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? String(each) : each));
  if (length > MAX_VARIABLES_CHARACTERS)
    throw invalid(`${where}: its JSON is over ${MAX_VARIABLES_CHARACTERS} characters.`);
  return record(value, where);
}

const FIELDS = {
  ...GENERATION_FIELDS,
  messages: listUpTo(MAX_MESSAGES, readMessage),
  max_completion_tokens: wholeNumber(0),
  logprobs: flag,
  top_logprobs: wholeNumber(0, MAX_TOP_LOGPROBS),
  chat_template_kwargs: readVariables,
  tools: unsupported([]),
  tool_choice: unsupported('none', 'auto'),
  functions: unsupported([]),
  function_call: unsupported('none', 'auto'),
  modalities: unsupported(['text']),
  audio: unsupported(),
  reasoning_effort: unsupported(),
  verbosity: unsupported('medium'),
  web_search_options: unsupported(),
  metadata: ignored,
  parallel_tool_calls: ignored,
  prediction: ignored,
  prompt_cache_retention: ignored,
  safety_identifier: ignored,
  service_tier: ignored,
  store: ignored,
};

function entryOf({ text, logprob }: { text: string; logprob: number }) {
  // A token that is only a part of a character has no text from which its bytes could be told.
  const bytes = text.includes('\ufffd') ? null : [...Buffer.from(text)];
  return { token: text, logprob: finiteLogprob(logprob), bytes };
}

function logprobsOf({ tokens }: Piece) {
  if (!tokens) return null;
  const content = tokens.map((token) => ({ ...entryOf(token), top_logprobs: token.alternatives.map(entryOf) }));
  return { content, refusal: null };
}

const WORDING: Wording = {
  idPrefix: 'chatcmpl',
  object: 'chat.completion',
  chunkObject: 'chat.completion.chunk',
  choice: (piece) => ({
    message: { role: 'assistant', content: piece.text, refusal: null },
    logprobs: logprobsOf(piece),
  }),
  chunkChoice: (piece) => ({ delta: piece.text === '' ? {} : { content: piece.text }, logprobs: logprobsOf(piece) }),
  opening: { delta: { role: 'assistant', content: '' }, logprobs: null },
};

export const chatCompletions: Endpoint = {
  task: 'generate',
  translate(given) {
    const { messages, max_completion_tokens, logprobs, top_logprobs, ...fields } = readFields(given, FIELDS);
    if (required(messages, 'messages').length === 0) throw invalid('messages: it needs at least one message.');
    if (top_logprobs && !logprobs) throw invalid('top_logprobs: it needs "logprobs": true.');
    const max_tokens = max_completion_tokens ?? fields.max_tokens;
    const alternatives = logprobs ? (top_logprobs ?? 0) : undefined;
    return translateGeneration(fields, { messages, max_tokens, logprobs: alternatives }, WORDING);
  },
};
