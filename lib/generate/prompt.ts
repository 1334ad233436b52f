// Turns a caller's prompt into what the decoder and the encoder read.
import { tokenId } from '../formats/manifest/generation.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { isPlainObject } from '../support/objects.js';
import { tensor } from '../values/input/create-tensor.js';
import { argumentError, reading } from '../values/input/mismatch.js';
import { isTypedArray } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { snapshot, type Value } from '../values/tree/value.js';
import type { Decode } from './answer.js';
import type { Decoder } from './decoder.js';
import type { Settings } from './options.js';
import { hasTokenizer, tokenizer } from './tokenizer.js';

export interface PreparedPrompt {
  /** What the decoder reads before it answers. An entry that is a list of ids lets the model pick one of them. */
  readonly tokens: readonly (number | readonly number[])[];
  /** The encoder's checked arguments. */
  readonly inputs: readonly Value[] | undefined;
  /** The encoder's token ids, or without an encoder the prompt's. */
  readonly source: readonly number[] | undefined;
  /** Undefined where tokens get no text. */
  readonly decode: Decode | undefined;
}

/** Tokenising blocks the event loop, so a text that is far too long is refused by its length alone. */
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
const tooLong = (size: string, { words }: Room) => refusal(`The prompt has ${size}, and ${words}. Shorten it.`);

const isOnHost = (value: unknown): value is Tensor => Tensor.isTensor(value) && value.device === 'cpu';

function assertMayFit(characters: number, room: Room): void {
  if (characters > room.tokens * MAX_CHARACTERS_PER_TOKEN) throw tooLong(`${characters} characters`, room);
}

function charactersOf(messages: readonly { content?: unknown }[]): number {
  const parts = messages.flatMap((message) => message?.content);
  return parts.reduce<number>((sum, part) => sum + String(isPlainObject(part) ? part.text : (part ?? '')).length, 0);
}

/** Made for one generation. */
export class PromptReader {
  constructor(
    private readonly model: Model,
    private readonly decoder: Decoder,
    private readonly settings: Settings,
  ) {}

  read(prompt: unknown): PreparedPrompt {
    const { model, decoder, settings } = this;
    const { stop = [], inputs, logitBias = [], contextLength } = settings;
    if (inputs && !decoder.encoder) throw refusal('options.inputs: this model has no encoder. Leave them out.');
    const [unknown] = logitBias.find(([id]) => id >= decoder.vocabularySize) ?? [];
    if (unknown) throw argumentError('options.logitBias', `token ids below ${decoder.vocabularySize}`, unknown);
    const { tokens, encoded } = reading('prompt', () => this.#divide(prompt, inputs));
    if (tokens.length === 0) throw refusal('The prompt is empty, and this model has no token to start from.');
    if (tokens.length >= contextLength) throw tooLong(`${tokens.length} tokens`, contextRoom(contextLength));

    const checked = decoder.encoder?.check(encoded, 'run').map((value) => snapshot(value, []));
    const ids = checked?.[this.#encoderParameters.indexOf('input_ids')];
    const needsText = stop.some((each) => typeof each === 'string') || this.#hasText(prompt);
    const detokenizer = needsText ? tokenizer(model) : undefined;
    return {
      tokens,
      inputs: checked,
      source: !checked ? tokens.flat() : isOnHost(ids) ? Array.from(ids.data, Number) : undefined,
      decode: detokenizer && ((some) => detokenizer.decode(some)),
    };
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

  /** What the decoder reads, and what the encoder reads. Without `inputs`, the prompt is the encoder's. */
  #divide(prompt: unknown, inputs: object | undefined): { tokens: PreparedPrompt['tokens']; encoded?: object } {
    const { encoder } = this.decoder;
    const { startTokens, contextLength } = this.settings;
    if (!encoder) {
      const tokens = this.#tokensOf(prompt, contextRoom(contextLength));
      return { tokens: tokens.length > 0 ? tokens : startTokens };
    }
    if (inputs) {
      const room = contextRoom(contextLength);
      // Here a text is the beginning of the answer, so it gets no special tokens.
      const tokens = this.#tokensOf(typeof prompt === 'string' ? this.#bareIds(prompt, room) : prompt, room);
      return { tokens: tokens[0] === startTokens[0] ? tokens : [...startTokens, ...tokens], encoded: inputs };
    }
    const names = this.#encoderParameters;
    if (!names.includes('input_ids')) throw refusal(`options.inputs: the encoder needs ${names.join(' and ')}.`);
    const limit = this.#hasText(prompt) ? tokenizer(this.model).maxLength : Infinity;
    const ids = this.#tokensOf(prompt, encoderRoom(Number.isFinite(limit) ? limit : contextLength));
    if (ids.length === 0) throw refusal('The prompt is empty, so the encoder has nothing to read.');
    const row = (values: number[]) => tensor(values, [1, ids.length], 'int64');
    const mask = names.includes('attention_mask') && { attention_mask: row(ids.map(() => 1)) };
    return { tokens: startTokens, encoded: { input_ids: row(ids), ...mask } };
  }

  #tokensOf(prompt: unknown, room: Room): number[] {
    const ids = this.#idsOf(prompt, room);
    if (ids.length > room.tokens) throw tooLong(`${ids.length} tokens`, room);
    const tokens = Array.from(ids, (id, index) => tokenId(id, `prompt[${index}]`));
    const size = this.decoder.vocabularySize;
    const index = tokens.findIndex((id) => id >= size);
    if (index >= 0) throw argumentError(`prompt[${index}]`, `a token id below ${size}`, tokens[index]);
    return tokens;
  }

  #idsOf(prompt: unknown, room: Room): ArrayLike<unknown> {
    if (typeof prompt === 'string') {
      assertMayFit(prompt.length, room);
      return tokenizer(this.model).encode(prompt);
    }
    if (Array.isArray(prompt) && isPlainObject(prompt[0])) {
      // The length is checked before the template runs, and again after it, since it may write any field of a message.
      assertMayFit(prompt.length - 1 + charactersOf(prompt), room);
      return this.#bareIds(tokenizer(this.model).render(prompt, this.settings.templateVariables), room);
    }
    if (Array.isArray(prompt) || isTypedArray(prompt)) return prompt;
    const isRow =
      Tensor.isTensor(prompt) && /^u?int/.test(prompt.dtype) && prompt.shape.slice(0, -1).every((size) => size === 1);
    if (isRow) return prompt.data;
    throw argumentError('prompt', 'token ids, a text or chat messages', prompt);
  }

  #bareIds(text: string, room: Room): number[] {
    assertMayFit(text.length, room);
    return text === '' ? [] : tokenizer(this.model).encodeBare(text);
  }
}

const warned = new WeakSet<Model>();

function warnOnce(model: Model, message: string): void {
  if (!warned.has(model)) process.emitWarning(message, { code: 'TORCH_NO_TOKENIZER' });
  warned.add(model);
}
