// Turns a caller's prompt into what the decoder and the encoder read.
import { tokenId } from '../formats/manifest/generation.js';
import type { Model } from '../model/model.js';
import { TooLongError, TorchError } from '../support/errors.js';
import { isPlainObject } from '../support/objects.js';
import { tensor } from '../values/input/create-tensor.js';
import { argumentError, reading } from '../values/input/mismatch.js';
import { isTypedArray } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { snapshot, type Value } from '../values/tree/value.js';
import type { Decoder } from './decoder.js';
import type { Decoding } from './detokenizer.js';
import type { Settings } from './options.js';
import { hasTokenizer, type Tokenizer, tokenizer } from './tokenizer.js';

export interface PreparedPrompt {
  /** What the decoder reads before it answers. An entry that is a list of ids lets the model pick one of them. */
  readonly tokens: readonly (number | readonly number[])[];
  /** The encoder's checked arguments. */
  readonly inputs: readonly Value[] | undefined;
  /** The encoder's token ids, or without an encoder the prompt's. */
  readonly source: readonly number[] | undefined;
  /** Undefined where tokens get no text. */
  readonly decoding: Decoding | undefined;
}

/** A text that is far too long is refused by its length alone, which is quick. */
const MAX_CHARACTERS_PER_TOKEN = 64;

const refusal = (problem: string) => new TorchError('ERR_TORCH_ARGUMENT', problem);

/** How many tokens the decoder or the encoder takes, and the words for that in a refusal. */
interface Room {
  readonly tokens: number;
  readonly words: string;
}

const contextRoom = (tokens: number): Room => ({
  tokens,
  words: `the context holds ${tokens} tokens, the answer included`,
});
const encoderRoom = (tokens: number): Room => ({ tokens, words: `the encoder reads ${tokens} tokens` });
const tooLong = (size: string, { words }: Room) =>
  new TooLongError(`The prompt has ${size}, and ${words}. Shorten it.`);

const isOnHost = (value: unknown): value is Tensor => Tensor.isTensor(value) && value.device === 'cpu';

function assertMayFit(characters: number, room: Room): void {
  if (characters > room.tokens * MAX_CHARACTERS_PER_TOKEN) throw tooLong(`${characters} characters`, room);
}

function charactersOf(messages: readonly { content?: unknown }[]): number {
  const parts = messages.flatMap((message) => message?.content);
  // Even an empty part costs the template some work.
  return parts.reduce<number>(
    (sum, part) => sum + 1 + String(isPlainObject(part) ? part.text : (part ?? '')).length,
    0,
  );
}

/** Made for one generation. */
export class PromptReader {
  constructor(
    private readonly model: Model,
    private readonly decoder: Decoder,
    private readonly settings: Settings,
  ) {}

  /** Reads the caller's values before it returns. A text is tokenised on another thread, and gives a promise. */
  read(prompt: unknown): PreparedPrompt | Promise<PreparedPrompt> {
    const { decoder, settings } = this;
    const { stop = [], inputs, logitBias = [] } = settings;
    if (inputs && !decoder.encoder) throw refusal('options.inputs: this model has no encoder. Leave them out.');
    if (decoder.encoder && !inputs && !this.#encoderParameters.includes('input_ids')) {
      throw refusal(`options.inputs: the encoder needs ${this.#encoderParameters.join(' and ')}.`);
    }
    const [unknown] = logitBias.find(([id]) => id >= decoder.vocabularySize) ?? [];
    if (unknown) throw argumentError('options.logitBias', `token ids below ${decoder.vocabularySize}`, unknown);
    const needsText = stop.some((each) => typeof each === 'string') || this.#hasText(prompt);
    const texts = needsText ? tokenizer(this.model) : undefined;
    // Without `inputs`, the prompt is the encoder's.
    const limit = Number.isFinite(texts?.maxLength) ? (texts as Tokenizer).maxLength : settings.contextLength;
    const room = decoder.encoder && !inputs ? encoderRoom(limit) : contextRoom(settings.contextLength);
    const checked = inputs && this.#checkedInputs(inputs);
    const prepare = (ids: ArrayLike<unknown>) =>
      this.#prepare(this.#tokensOf(ids, room), checked, texts && this.#decodingOf(texts));
    const text = reading('prompt', () => this.#textOf(prompt, room));
    if (text === undefined) return reading('prompt', () => prepare(idsOf(prompt)));
    // A chat's template writes its own special tokens, and after `inputs` a text is the beginning of the answer.
    const options = {
      addSpecialTokens: typeof prompt === 'string' && !inputs,
      maxLength: Infinity,
      signal: settings.signal,
    };
    const reader = tokenizer(this.model);
    const encoding = Promise.all([reader.encodeAll([text], options), reader.prepareDecoding()]);
    return encoding.then(([[encoded]]) => prepare(encoded?.ids ?? []));
  }

  #prepare(ids: number[], given: Value[] | undefined, decoding: Decoding | undefined): PreparedPrompt {
    const { startTokens, contextLength } = this.settings;
    let [tokens, inputs] = [ids.length > 0 ? ids : startTokens, given];
    if (given) tokens = ids[0] === startTokens[0] ? ids : [...startTokens, ...ids];
    else if (this.decoder.encoder) [tokens, inputs] = [startTokens, this.#encoderRow(ids)];
    if (tokens.length === 0) throw refusal('The prompt is empty, and this model has no token to start from.');
    if (tokens.length >= contextLength) throw tooLong(`${tokens.length} tokens`, contextRoom(contextLength));
    const row = inputs?.[this.#encoderParameters.indexOf('input_ids')];
    const source = !inputs ? tokens.flat() : isOnHost(row) ? Array.from(row.data, Number) : undefined;
    return { tokens, inputs, source, decoding };
  }

  #checkedInputs(inputs: object): Value[] | undefined {
    return this.decoder.encoder?.check(inputs, 'run').map((value) => snapshot(value, []));
  }

  #encoderRow(ids: number[]): Value[] | undefined {
    if (ids.length === 0) throw refusal('The prompt is empty, so the encoder has nothing to read.');
    const row = (values: number[]) => tensor(values, [1, ids.length], 'int64');
    const mask = this.#encoderParameters.includes('attention_mask') && { attention_mask: row(ids.map(() => 1)) };
    return this.#checkedInputs({ input_ids: row(ids), ...mask });
  }

  /** Cleaning up spaces could make a text stop fitting its schema. */
  #decodingOf(texts: Tokenizer): Decoding {
    const cleansUpSpaces = texts.cleansUpSpaces && this.settings.schema === undefined;
    return { decode: (ids) => texts.decodeVerbatim(ids), cleansUpSpaces };
  }

  get #encoderParameters(): string[] {
    return this.decoder.encoder?.signature.parameters.map(({ name }) => name) ?? [];
  }

  /** Token ids need no tokenizer, so they work without its optional package too. */
  #hasText(prompt: unknown): boolean {
    if (!hasTokenizer(this.model)) return false;
    try {
      return Boolean(tokenizer(this.model));
    } catch (error) {
      if (typeof prompt === 'string' || !(error instanceof TorchError)) throw error;
      warnOnce(this.model, `Tokens will have no text. ${error.message}`);
      return false;
    }
  }

  #tokensOf(ids: ArrayLike<unknown>, room: Room): number[] {
    if (ids.length > room.tokens) throw tooLong(`${ids.length} tokens`, room);
    const tokens = Array.from(ids, (id, index) => tokenId(id, `prompt[${index}]`));
    const size = this.decoder.vocabularySize;
    const index = tokens.findIndex((id) => id >= size);
    if (index >= 0) throw argumentError(`prompt[${index}]`, `a token id below ${size}`, tokens[index]);
    return tokens;
  }

  /** Undefined for a prompt that is neither a text nor a chat. */
  #textOf(prompt: unknown, room: Room): string | undefined {
    let text = prompt;
    if (Array.isArray(prompt) && isPlainObject(prompt[0])) {
      // The length is checked before the template runs, and again after it, since it may write any field of a message.
      assertMayFit(charactersOf(prompt) - 1, room);
      text = tokenizer(this.model).render(prompt, this.settings.templateVariables);
    }
    if (typeof text !== 'string') return undefined;
    assertMayFit(text.length, room);
    return text;
  }
}

function idsOf(prompt: unknown): ArrayLike<unknown> {
  if (Array.isArray(prompt) || isTypedArray(prompt)) return prompt;
  const isRow =
    Tensor.isTensor(prompt) && /^u?int/.test(prompt.dtype) && prompt.shape.slice(0, -1).every((size) => size === 1);
  if (isRow) return prompt.data;
  throw argumentError('prompt', 'token ids, a text or chat messages', prompt);
}

const warned = new WeakSet<Model>();

function warnOnce(model: Model, message: string): void {
  if (!warned.has(model)) process.emitWarning(message, { code: 'TORCH_NO_TOKENIZER' });
  warned.add(model);
}
