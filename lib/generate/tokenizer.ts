import { addon } from '../bridge/addon.js';
import { tokenId } from '../formats/manifest/generation.js';
import { readTextSection } from '../formats/manifest/text.js';
import { Model } from '../model/model.js';
import { TooLongError, TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { cleanUpSpaces, type Decode, decoderOf } from '../tokenizer/decode.js';
import { charactersOf, type Encoded, type EncodeSettings, type Outcome, type TextOrPair } from '../tokenizer/encode.js';
import type { Located } from '../tokenizer/locate.js';
import { ThreadedTokenizer } from '../tokenizer/thread.js';
import { tensor } from '../values/input/create-tensor.js';
import { argumentError } from '../values/input/mismatch.js';
import { abortSignal, anyText, flag, listOf, readOptions, record, wholeNumber } from '../values/input/options.js';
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

export interface SplitOptions {
  /** The most tokens of a piece, with its special tokens. Default: what the model reads after its longest prompt. */
  maxTokens?: number;
  /** About how many tokens of a piece the next one repeats. Default 0. */
  overlap?: number;
  signal?: AbortSignal;
}

/** `text` is the whole text's `slice(start, end)`. */
export interface TextPiece {
  text: string;
  start: number;
  end: number;
}

/** @internal */
export interface EncodeAllOptions {
  truncate?: boolean | undefined;
  /** Default: true. */
  addSpecialTokens?: boolean | undefined;
  /** Names the text at an index in an error. */
  nameOf?: ((index: number) => string) | undefined;
  /** Default: the model's. */
  maxLength?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** @internal */
export const TOKENIZER_FILE = 'tokenizer.json';
const CONFIG_FILE = 'tokenizer_config.json';
/** The most characters of a text that the model is to read at once. Even a text to truncate is tokenised whole. */
const MAX_TEXT_CHARACTERS = 1_000_000;
/** The most characters of a text that is read in pieces. */
const MAX_DOCUMENT_CHARACTERS = 10_000_000;

const refusal = (problem: string) => new TorchError('ERR_TORCH_ARGUMENT', problem);

/** @internal */
export function assertCharacters(text: TextOrPair, name: string, limit = MAX_TEXT_CHARACTERS): void {
  const count = charactersOf(text);
  if (count > limit) throw new TooLongError(`${name} has ${count} characters, and the limit is ${limit}. Split it.`);
}

/** The tokenizer that a model's file holds. Get it from `tokenizer(model)`. */
export class Tokenizer {
  /** The most tokens that the model reads at once. */
  readonly maxLength: number;
  /** @internal Whether `decode` removes the spaces before punctuation. */
  readonly cleansUpSpaces: boolean;
  readonly #truncationSide: 'left' | 'right';
  readonly #promptRoom: number;
  readonly #backend: ThreadedTokenizer;
  /** Those of the method that reads text. */
  readonly #parameters: readonly string[];
  readonly #template: ChatTemplate;
  #decode: Decode | undefined;
  #decoderMade: Promise<void> | undefined;

  /** @internal */
  constructor(model: Model) {
    const files = model.extraFiles;
    const text = model.manifest.get('text') ?? readTextSection({});
    this.maxLength = text.maxLength;
    this.cleansUpSpaces = text.cleanUpSpaces;
    this.#truncationSide = text.truncationSide;
    this.#promptRoom = text.promptRoom;
    try {
      this.#template = new ChatTemplate(JSON.parse(files[CONFIG_FILE]?.toString() ?? '{}'));
    } catch (cause) {
      const message = `The model's ${CONFIG_FILE} cannot be read: ${messageOf(cause)}`;
      throw new TorchError('ERR_TORCH_MODEL_FILE', message, { cause });
    }
    this.#parameters = model.method(textMethodOf(model)).signature.parameters.map(({ name }) => name);
    this.#backend = new ThreadedTokenizer(files[TOKENIZER_FILE] as Buffer);
  }

  /** The ids of a text with the model's special tokens, or of a chat that the model is to answer. */
  encode(text: string | readonly ChatMessage[], options?: ChatOptions): number[] {
    const { templateVariables } = readOptions('options', options, { templateVariables: record });
    const isChat = typeof text !== 'string';
    const settings = { maxLength: Infinity, addSpecialTokens: !isChat };
    return this.#encodeSync(isChat ? this.render(text, templateVariables) : text, settings).ids;
  }

  /** Leaves special tokens out. */
  decode(ids: ArrayLike<number | bigint>): string {
    if (typeof ids !== 'object' || ids === null) throw argumentError('ids', 'an array of token ids', ids);
    const text = this.decodeVerbatim(listOf(tokenId)(Array.from(ids), 'ids'));
    return this.cleansUpSpaces ? cleanUpSpaces(text) : text;
  }

  /** @internal Without the clean-up of spaces. */
  decodeVerbatim(ids: readonly number[]): string {
    this.#decode ??= decoderOf(this.#backend.runSync('decodingTable', [this.#backend.file]));
    return this.#decode(ids);
  }

  /** @internal Spares the first `decode` its wait for the tokenizers' thread, which would block the event loop. */
  prepareDecoding(): Promise<void> {
    // `decode` will meet the same failure, and report it.
    this.#decoderMade ??= this.#backend.ready
      .then(() => this.#backend.run('decodingTable', [this.#backend.file]))
      .then((table) => {
        this.#decode ??= decoderOf(table);
        addon().trimHeap();
      })
      .catch(() => {});
    return this.#decoderMade;
  }

  /** The arguments, by name, with which the model or its encoder reads one text or pair. */
  inputs(text: string, options?: TextOptions): TextInputs {
    const { pair, truncate } = readOptions('options', options, { pair: anyText, truncate: flag });
    anyText(text, 'text');
    return this.requestOf(this.#encodeSync(pair === undefined ? text : [text, pair], { truncate }));
  }

  /** Cuts a text into pieces that fit the model, at the end of a paragraph, sentence or word where it can. */
  async split(text: string, options?: SplitOptions): Promise<TextPiece[]> {
    const checks = { maxTokens: wholeNumber(1), overlap: wholeNumber(0), signal: abortSignal };
    const {
      maxTokens = this.maxLength - this.#promptRoom,
      overlap = 0,
      signal,
    } = readOptions('options', options, checks);
    if (maxTokens === Infinity) throw refusal('options.maxTokens: this model states no limit, so give one.');
    assertCharacters(anyText(text, 'text'), 'text', MAX_DOCUMENT_CHARACTERS);
    const spans = await this.#backend.run('split', [text, maxTokens, overlap], signal);
    if (typeof spans === 'string') throw refusal(spans);
    return spans.map(([start, end]) => ({ text: text.slice(start, end), start, end }));
  }

  /** @internal The tokens of a text of any length, with their places in it. */
  async locate(text: unknown, signal?: AbortSignal): Promise<Located> {
    assertCharacters(anyText(text, 'text'), 'text', MAX_DOCUMENT_CHARACTERS);
    return await this.#backend.run('locate', [text as string], signal);
  }

  /** @internal Encodes off the event loop. */
  async encodeAll(texts: readonly TextOrPair[], options: EncodeAllOptions): Promise<Encoded[]> {
    const settings = this.#settings(options);
    const outcomes = await this.#backend.run('encode', [texts, settings], options.signal);
    return outcomes.map((each, index) => encodedOf(each, options.nameOf?.(index) ?? 'The text', settings));
  }

  /** @internal The arguments of one row, for the method that reads text. Pooling may leave out the prompt's tokens. */
  requestOf({ ids, typeIds }: Encoded, promptTokens = 0): TextInputs {
    const rows = { input_ids: ids, attention_mask: ids.map(() => 1), token_type_ids: typeIds };
    const wanted = Object.entries(rows).filter(([name]) => name === 'input_ids' || this.#parameters.includes(name));
    const request = Object.fromEntries(wanted.map(([name, row]) => [name, tensor(row, [1, row.length], 'int64')]));
    if (this.#parameters.includes('prompt_length')) request.prompt_length = tensor([promptTokens], [1], 'int64');
    return request as TextInputs;
  }

  /** @internal The text of a chat, by the model's template. */
  render(chat: unknown, variables: object | undefined): string {
    return this.#template.render(chat, variables);
  }

  #settings({ truncate, addSpecialTokens = true, maxLength = this.maxLength }: EncodeAllOptions): EncodeSettings {
    return { addSpecialTokens, maxLength, truncationSide: truncate ? this.#truncationSide : undefined };
  }

  #encodeSync(text: TextOrPair, options: EncodeAllOptions): Encoded {
    const settings = this.#settings(options);
    return encodedOf(this.#backend.runSync('encode', [[text], settings])[0] as Outcome, 'The text', settings);
  }
}

function encodedOf(outcome: Outcome, name: string, { maxLength }: EncodeSettings): Encoded {
  if (typeof outcome === 'object') return outcome;
  if (typeof outcome === 'string') throw refusal(`${name} cannot be tokenised: ${outcome}`);
  const problem = `${name} has ${outcome} tokens, and the model reads at most ${maxLength}.`;
  throw new TooLongError(`${problem} Split it, or truncate it.`);
}

/** @internal The method that takes token ids: a decoder's encoder, the text half of a CLIP, or else `forward`. */
export const textMethodOf = (model: Model): string =>
  ['encode', 'text'].find((name) => model.methods.includes(name)) ?? 'forward';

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
