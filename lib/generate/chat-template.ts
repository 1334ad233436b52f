// Renders chat messages with a model's Jinja template, as transformers' `apply_chat_template` does.
import { TorchError } from '../support/errors.js';
import { getOrInsert, isPlainObject } from '../support/objects.js';
import { optionalPackage } from '../support/optional-package.js';
import { messageOf } from '../support/text.js';
import { argumentError } from '../values/input/mismatch.js';
import { listOf } from '../values/input/options.js';

export interface ContentPart {
  type: string;
  text?: string;
}

/** The template also gets any other fields, such as `name` or `tool_call_id`. */
export interface ChatMessage {
  role: string;
  /** A message with `tool_calls` may have none. */
  content?: string | readonly ContentPart[] | null;
  tool_calls?: readonly unknown[];
}

interface Template {
  render(variables: object): string;
}

type Strftime = (format: string) => string;

/** The library has a `strftime_now` that knows few codes, follows the locale, and cannot be replaced under its name. */
const OWN_STRFTIME = 'strftime_now_in_c_locale';
/** What Python writes for these in the C locale. */
const LOCALE_CODES: Readonly<Record<string, string>> = { '%c': '%a %b %e %T %Y', '%x': '%D', '%X': '%T' };

function strftimeNow(format: string): string {
  const expanded = format.replace(/%./g, (code) => LOCALE_CODES[code] ?? code);
  return optionalPackage<Strftime>('strftime')(expanded);
}

function readMessage(message: unknown, where: string): ChatMessage {
  const { role, content, tool_calls: calls } = isPlainObject(message) ? message : ({} as Record<string, unknown>);
  const isPart = (part: unknown) =>
    isPlainObject(part) && typeof part.type === 'string' && (part.type !== 'text' || typeof part.text === 'string');
  const hasContent = typeof content === 'string' || (Array.isArray(content) && content.every(isPart));
  if (typeof role === 'string' && (hasContent || ((content ?? null) === null && calls))) {
    // As in transformers, a null field is left out. Many templates would print it.
    const fields = Object.entries(message as object).filter(([, value]) => (value ?? null) !== null);
    return { ...Object.fromEntries(fields), role };
  }
  throw argumentError(where, 'an object with a role, and a string or a list of parts as its content', message);
}

function withPartsJoined(message: ChatMessage, index: number): ChatMessage {
  if (!Array.isArray(message.content)) return message;
  const parts: readonly ContentPart[] = message.content;
  const other = parts.find(({ type }) => type !== 'text');
  if (other) throw argumentError(`messages[${index}].content`, 'only text parts for this model', other.type);
  return { ...message, content: parts.map(({ text }) => text).join('\n') };
}

export class ChatTemplate {
  readonly #compiled = new Map<string, Template>();
  readonly #readsParts = new Map<string, boolean>();

  /** `config` has the templates, and the special tokens that they may name. */
  constructor(private readonly config: Readonly<Record<string, unknown>>) {}

  render(chat: unknown, variables: { tools?: unknown } = {}): string {
    const given = listOf(readMessage)(chat, 'messages');
    const { chat_template: plain, tool_use_chat_template: forTools } = this.config;
    const source = (variables.tools ? forTools : undefined) ?? plain;
    if (typeof source !== 'string') {
      throw new TorchError('ERR_TORCH_ARGUMENT', 'This model has no chat template. Give it a text instead.');
    }
    if ('messages' in variables) throw argumentError('options.templateVariables', 'no messages', variables.messages);
    const hasParts = given.some(({ content }) => Array.isArray(content));
    const messages = hasParts && !this.#understandsParts(source) ? given.map(withPartsJoined) : given;
    try {
      return this.#run(source, messages, variables);
    } catch (cause) {
      if (cause instanceof TorchError) throw cause;
      const message = `The model's chat template does not take these messages: ${messageOf(cause)}`;
      throw new TorchError('ERR_TORCH_ARGUMENT', message, { cause });
    }
  }

  #run(source: string, messages: readonly ChatMessage[], variables: object = {}): string {
    const { Template } = optionalPackage<{ Template: new (source: string) => Template }>('@huggingface/jinja');
    const template = getOrInsert(
      this.#compiled,
      source,
      () => new Template(source.replace(/\bstrftime_now\b/g, OWN_STRFTIME)),
    );
    const defaults = { tools: null, documents: null, add_generation_prompt: true, [OWN_STRFTIME]: strftimeNow };
    const given = Object.entries(variables).filter(([, value]) => value !== undefined);
    return template.render({ ...this.config, ...defaults, ...Object.fromEntries(given), messages });
  }

  /** A template that was written for strings alone would fail on a list of parts, leave it out, or print its fields. */
  #understandsParts(source: string): boolean {
    return getOrInsert(this.#readsParts, source, () => {
      const part = { type: 'text', text: 'the-text', unused: 'not-the-part' };
      try {
        const rendered = this.#run(source, [{ role: 'user', content: [part] }]);
        return rendered.includes(part.text) && !rendered.includes(part.unused);
      } catch {
        return false;
      }
    });
  }
}
