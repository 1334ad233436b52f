// From a caller's prompt and options to what the scheduler runs.
import { randomBytes } from 'node:crypto';
import { tokenId } from '../formats/manifest/generation.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import { isPlainObject } from '../support/objects.js';
import { tensor } from '../values/input/create-tensor.js';
import { argumentError, reading } from '../values/input/mismatch.js';
import { isTypedArray } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';
import { snapshot } from '../values/tree/value.js';
import type { Decoder } from './decoder.js';
import { readGenerateOptions, type Settings } from './options.js';
import type { Plan } from './request.js';
import { Speller } from './speller.js';
import { hasTokenizer, tokenizer } from './tokenizer.js';

/** Tokenising holds the event loop, so a text that is far too long is refused by its length alone. */
const MAX_CHARACTERS_PER_TOKEN = 64;

const refusal = (problem: string) => new TorchError('ERR_TORCH_ARGUMENT', problem);

/** How many tokens the reader of a prompt takes, and how a refusal says so. */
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

function assertMayFit(characters: number, room: Room): void {
  if (characters > room.tokens * MAX_CHARACTERS_PER_TOKEN) throw tooLong(`${characters} characters`, room);
}

export class Planner {
  constructor(
    private readonly model: Model,
    private readonly decoder: Decoder,
    private readonly settings: Settings,
  ) {}

  plan(prompt: unknown, options: unknown): Plan {
    const { model, decoder, settings } = this;
    const { stop = [], inputs, signal, seed, maxTokens = Infinity, ...sampling } = readGenerateOptions(options);
    signal?.throwIfAborted();
    if (inputs && !decoder.encoder) throw refusal('options.inputs: this model has no encoder. Leave them out.');
    const { tokens, encoded } = reading('prompt', () => this.#divide(prompt, inputs));
    if (tokens.length === 0) throw refusal('The prompt is empty, and this model has no token to start from.');
    if (tokens.length >= settings.contextLength) {
      throw tooLong(`${tokens.length} tokens`, contextRoom(settings.contextLength));
    }

    const stopTexts = stop.filter((each) => typeof each === 'string');
    const speller =
      stopTexts.length > 0 || this.#spells(prompt)
        ? new Speller(
            (ids) => tokenizer(model).decode(ids),
            tokens.filter((token) => typeof token === 'number'),
            stopTexts,
          )
        : undefined;
    const { temperature, topK, topP } = settings;
    return {
      prompt: tokens,
      inputs: decoder.encoder?.check(encoded, 'run').map((value) => snapshot(value, [])),
      maxTokens,
      sampling: { temperature, topK, topP, ...sampling, seed: BigInt(seed ?? randomBytes(8).readBigInt64LE()) },
      stopTokens: stop.filter((each) => typeof each === 'number'),
      speller,
      signal,
    };
  }

  /** Token ids need no tokenizer, so they work without its optional package too. */
  #spells(prompt: unknown): boolean {
    if (!hasTokenizer(this.model)) return false;
    try {
      return Boolean(tokenizer(this.model));
    } catch (error) {
      if (typeof prompt === 'string' || !(error instanceof TorchError)) throw error;
      warnOnce(this.model, `Tokens will have no text. ${error.message}`);
      return false;
    }
  }

  /** What the decoder reads, and what the encoder does. Without `inputs`, the prompt is the encoder's. */
  #divide(prompt: unknown, inputs: object | undefined): { tokens: Plan['prompt']; encoded?: object } {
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
    const names = encoder.signature.parameters.map(({ name }) => name);
    if (!names.includes('input_ids')) throw refusal(`options.inputs: the encoder needs ${names.join(' and ')}.`);
    const limit = this.#spells(prompt) ? tokenizer(this.model).maxLength : Infinity;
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
    const size = this.decoder.vocabularySize ?? 2 ** 31;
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
      // Before the template runs, and again after it, since it may write any field of a message.
      assertMayFit(
        prompt.reduce((sum, message) => sum + String(message?.content ?? '').length, prompt.length - 1),
        room,
      );
      return this.#bareIds(tokenizer(this.model).render(prompt), room);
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
