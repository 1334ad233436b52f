// Turns tokens into text one at a time, so that the pieces add up to the text of them all.
import { cleanUpSpaces, mayLoseSpace } from '../tokenizer/decode.js';
import type { Token } from './generation.js';

/** What a decoder writes for bytes that are not yet a whole character. */
const INCOMPLETE = '\ufffd';
/** A character has at most four bytes, so a longer run of such tokens is simply invalid. */
const MAX_INCOMPLETE = 16;
const PROMPT_CONTEXT = 8;

export interface Decoding {
  /** Without the clean-up of spaces. */
  decode(ids: number[]): string;
  readonly cleansUpSpaces: boolean;
}

/**
 * A token's text can depend on the tokens before it: a first word loses its space, and a character may span tokens.
 * Each token is therefore decoded after some earlier ones, and its text is what it adds to theirs. Tokens are held back
 * while their text is incomplete or may lose a space, or while it could be the beginning of a stop text.
 */
export class Detokenizer {
  readonly #decode: Decoding['decode'];
  readonly #cleansUpSpaces: boolean;
  readonly #stops: readonly string[];
  /** Earlier tokens, whose text is settled. */
  #context: number[];
  #contextText: string;
  #incomplete: Token[] = [];
  #held: Token[] = [];

  constructor({ decode, cleansUpSpaces }: Decoding, prompt: readonly number[], stops: readonly string[]) {
    this.#decode = decode;
    this.#cleansUpSpaces = cleansUpSpaces;
    this.#stops = stops;
    this.#context = prompt.slice(-PROMPT_CONTEXT);
    this.#contextText = decode(this.#context);
  }

  /** The tokens that can be yielded now. With `stopped`, there will be no more. */
  add(token: Token): { tokens: Token[]; stopped: boolean } {
    this.#incomplete.push(token);
    const added = this.#added();
    const isOpen = added.endsWith(INCOMPLETE) || (this.#cleansUpSpaces && mayLoseSpace(added));
    if (isOpen && this.#incomplete.length < MAX_INCOMPLETE) return { tokens: [], stopped: false };
    this.#settle(added);
    return this.#release(false);
  }

  finish(): { tokens: Token[]; stopped: boolean } {
    if (this.#incomplete.length > 0) this.#settle(this.#added());
    return this.#release(true);
  }

  /** The text that this token would add. */
  peek(id: number): string {
    return this.#added(id);
  }

  #added(...next: number[]): string {
    const whole = this.#decode([...this.#context, ...this.#incomplete.map(({ id }) => id), ...next]);
    // If the prompt ends inside a character, its text ends in U+FFFD, which the whole character now replaces.
    let same = 0;
    while (same < this.#contextText.length && whole[same] === this.#contextText[same]) same++;
    return whole.slice(same);
  }

  #settle(text: string): void {
    const tokens = this.#incomplete.splice(0);
    const ids = tokens.map(({ id }) => id);
    const shown = this.#cleansUpSpaces ? cleanUpSpaces(text) : text;
    this.#held.push(...tokens.map((token) => ({ ...token, text: token === tokens.at(-1) ? shown : '' })));
    // A special token has no text. As the only context, it would make the next word look like the first.
    if (text === '') return;
    const alone = this.#decode(ids);
    this.#context = alone === '' ? [...this.#context.slice(-PROMPT_CONTEXT), ...ids] : ids;
    this.#contextText = alone || this.#decode(this.#context);
  }

  #release(isLast: boolean): { tokens: Token[]; stopped: boolean } {
    const text = this.#held.map((token) => token.text).join('');
    const stopAt = Math.min(...this.#stops.map((stop) => text.indexOf(stop)).filter((place) => place >= 0));
    const stopped = stopAt < Infinity;
    const certain = stopped ? stopAt : isLast ? text.length : this.#beforeAnyStop(text);
    const tokens: Token[] = [];
    let length = 0;
    for (const token of this.#held) {
      if (length + token.text.length > certain) {
        if (stopped && length < certain) tokens.push({ ...token, text: token.text.slice(0, certain - length) });
        break;
      }
      length += token.text.length;
      tokens.push(token);
    }
    this.#held = stopped ? [] : this.#held.slice(tokens.length);
    return { tokens, stopped };
  }

  #beforeAnyStop(text: string): number {
    let place = 0;
    while (place < text.length && !this.#stops.some((stop) => stop.startsWith(text.slice(place)))) place++;
    return place;
  }
}
