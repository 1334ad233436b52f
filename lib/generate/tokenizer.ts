import { tokenId } from '../formats/manifest/generation.js';
import { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { optionalPackage } from '../support/optional-package.js';
import { messageOf } from '../support/text.js';
import { tensor } from '../values/input/create-tensor.js';
import { argumentError } from '../values/input/mismatch.js';
import { flag, listOf, readOptions, record, satisfying } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import { type ChatMessage, ChatTemplate } from './chat-template.js';

export interface ChatOptions {
  /** Given to the chat template, such as `enable_thinking` or `tools`. */
  templateVariables?: Readonly<Record<string, unknown>>;
}

export interface TextOptions {
  /** The second text of a pair, such as the passage that a reranker scores for a query. */
  pair?: string;
  /** Cuts a text that is too long for the model, the longer of a pair first. By default it is refused. */
  truncate?: boolean;
}

/**
 * A request of one row. At run time, `attention_mask` and `token_type_ids` are present only if the model takes them.
 * They are typed as required, because a generated module's request type requires each parameter of its model.
 */
export interface TextInputs extends Record<string, Tensor<'int64'>> {
  input_ids: Tensor<'int64'>;
  attention_mask: Tensor<'int64'>;
  token_type_ids: Tensor<'int64'>;
}

/** What is used of @huggingface/tokenizers. */
interface Library {
  tokenize(text: string): string[];
  post_processor: ((first: string[], second: string[] | null, adds: boolean) => Marked) | null;
  token_to_id(token: string): number | undefined;
  model: { unk_token_id?: number };
  decode(ids: number[], options: { skip_special_tokens: boolean; clean_up_tokenization_spaces: boolean }): string;
}

interface Marked {
  tokens: string[];
  token_type_ids?: number[];
}

/** @internal */
export const TOKENIZER_FILE = 'tokenizer.json';
const CONFIG_FILE = 'tokenizer_config.json';
const anyText = satisfying<string>('a string', (value) => typeof value === 'string');

/** The tokenizer that a model's file holds. Get it from `tokenizer(model)`. */
export class Tokenizer {
  /** The most tokens that the model reads at once. */
  readonly maxLength: number;
  readonly #library: Library;
  readonly #parameters: readonly string[];
  readonly #template: ChatTemplate;

  /** @internal */
  constructor(model: Model) {
    const files = model.extraFiles;
    const { Tokenizer: Library } = optionalPackage<{ Tokenizer: new (data: unknown, config: unknown) => Library }>(
      '@huggingface/tokenizers',
    );
    try {
      const config = JSON.parse(files[CONFIG_FILE]?.toString() ?? '{}');
      this.#library = new Library(JSON.parse(String(files[TOKENIZER_FILE])), config);
      this.#template = new ChatTemplate(config);
    } catch (cause) {
      const message = `The model's ${TOKENIZER_FILE} cannot be read: ${messageOf(cause)}`;
      throw new TorchError('ERR_TORCH_MODEL_FILE', message, { cause });
    }
    this.maxLength = model.manifest.get('text')?.maxLength ?? Infinity;
    const reader = model.method(model.methods.includes('encode') ? 'encode' : 'forward');
    this.#parameters = reader.signature.parameters.map(({ name }) => name);
  }

  /** The ids of a text with the model's special tokens, or of a chat that the model is to answer. */
  encode(text: string | readonly ChatMessage[], options?: ChatOptions): number[] {
    const { templateVariables } = readOptions('options', options, { templateVariables: record });
    if (typeof text === 'string') return this.#ids(this.#marked(this.#library.tokenize(text), null).tokens);
    return this.encodeBare(this.render(text, templateVariables));
  }

  /** @internal Adds no special tokens, but reads those that are written in the text. */
  encodeBare(text: string): number[] {
    return this.#ids(this.#library.tokenize(text));
  }

  /** Leaves special tokens out. */
  decode(ids: ArrayLike<number | bigint>): string {
    if (typeof ids !== 'object' || ids === null) throw argumentError('ids', 'an array of token ids', ids);
    if (ids.length === 0) return '';
    // Cleaning up spaces would change text that was already streamed. transformers 5 leaves it off by default too.
    const options = { skip_special_tokens: true, clean_up_tokenization_spaces: false };
    return this.#library.decode(listOf(tokenId)(Array.from(ids), 'ids'), options);
  }

  /** The arguments, by name, with which the model or its encoder reads one text or pair. */
  inputs(text: string, options?: TextOptions): TextInputs {
    const { pair, truncate } = readOptions('options', options, { pair: anyText, truncate: flag });
    const first = this.#library.tokenize(anyText(text, 'text'));
    // As in transformers, an empty second text is none.
    const second = pair ? this.#library.tokenize(pair) : null;
    const excess = this.#marked(first, second).tokens.length - this.maxLength;
    if (excess > 0 && !truncate) {
      const problem = `The text has ${this.maxLength + excess} tokens, and the model reads at most ${this.maxLength}.`;
      throw new TorchError('ERR_TORCH_ARGUMENT', `${problem} Split it, or truncate it.`);
    }
    if (excess > 0) cutLongestFirst(first, second ?? [], excess);
    const { tokens, token_type_ids = tokens.map(() => 0) } = this.#marked(first, second);
    const rows = { input_ids: this.#ids(tokens), attention_mask: tokens.map(() => 1), token_type_ids };
    const wanted = Object.entries(rows).filter(([name]) => name === 'input_ids' || this.#parameters.includes(name));
    return Object.fromEntries(wanted.map(([name, row]) => [name, tensor(row, [1, row.length], 'int64')])) as TextInputs;
  }

  #marked(first: string[], second: string[] | null): Marked {
    return this.#library.post_processor?.(first, second, true) ?? { tokens: [...first, ...(second ?? [])] };
  }

  #ids(tokens: string[]): number[] {
    return tokens.map((token) => {
      const id = this.#library.token_to_id(token) ?? this.#library.model.unk_token_id;
      if (id !== undefined) return id;
      throw new TorchError('ERR_TORCH_ARGUMENT', `The tokenizer has no token for ${JSON.stringify(token)}.`);
    });
  }

  /** @internal The text of a chat, by the model's template. */
  render(chat: unknown, variables: object | undefined): string {
    return this.#template.render(chat, variables);
  }
}

/** The shorter text keeps up to half of the room, and the longer gets the rest. In a tie, the first counts as shorter. */
function cutLongestFirst(first: string[], second: string[], excess: number): void {
  const room = Math.max(first.length + second.length - excess, 0);
  const [shorter, longer] = first.length > second.length ? [second, first] : [first, second];
  shorter.length = Math.min(shorter.length, Math.floor(room / 2));
  longer.length = room - shorter.length;
}

const tokenizers = new WeakMap<Model, Tokenizer>();

/** @internal */
export function readModel(model: unknown): Model {
  if (model instanceof Model) return model;
  throw argumentError('model', 'a Model from load()', model);
}

/** @internal */
export const hasTokenizer = (model: Model): boolean => TOKENIZER_FILE in model.extraFiles;

/** The tokenizer that `libtorch-node export` put in a model's file. */
export function tokenizer<A extends unknown[], R, N>(model: Model<A, R, N>): Tokenizer {
  const checked = readModel(model);
  if (!hasTokenizer(checked)) {
    const fix = 'Pass token ids, or export the model from a folder that has its tokenizer.';
    throw new TorchError('ERR_TORCH_ARGUMENT', `This model's file holds no tokenizer. ${fix}`);
  }
  const made = tokenizers.get(checked) ?? new Tokenizer(checked);
  tokenizers.set(checked, made);
  return made;
}
