import { LinkedList } from '../support/linked-list.js';

export interface Token {
  id: number;
  /** What this token adds to the answer, which may be nothing yet. Empty where the file holds no tokenizer. */
  text: string;
  /** With `logprobs`: the natural logarithm of the model's own probability, before any penalty or temperature. */
  logprob?: number;
  /** With `logprobs`: the likeliest tokens at this place, with the likeliest first. */
  alternatives?: { id: number; text: string; logprob: number }[];
}

/** 'end' is the model's end token, and 'stop' one of `stop`. 'length' is `maxTokens` or a full context. */
export type FinishReason = 'end' | 'stop' | 'length';

/** The tokens of one answer. Leaving a `for await` loop early ends the generation. */
export interface Generation extends AsyncIterableIterator<Token> {
  /** Set once the last token has been made. */
  readonly finishReason: FinishReason | undefined;
  /** The prompt's length in tokens. It is known by the time of the first token, or of the end. */
  readonly promptTokens: number;
}

type Next = IteratorResult<Token, undefined>;
const DONE: Next = { done: true, value: undefined };

/** @internal Holds tokens until they are read, so that the model never waits for a reader. */
export class TokenQueue implements Generation {
  finishReason: FinishReason | undefined;
  promptTokens = 0;
  /** Called when the reader wants no more. */
  onLeave: () => void = () => {};
  #unread = new LinkedList<Token>();
  readonly #readers: { resolve(next: Next): void; reject(reason: unknown): void }[] = [];
  #failure: { reason: unknown } | undefined;
  #isOver = false;

  get isOver(): boolean {
    return this.#isOver;
  }

  push(token: Token): void {
    if (this.#isOver) return;
    this.#unread.add(token);
    this.#serve();
  }

  finish(reason: FinishReason): void {
    if (this.#isOver) return;
    this.finishReason = reason;
    this.#isOver = true;
    this.#serve();
  }

  /** The reader gets the failure after the tokens that came before it. */
  fail(reason: unknown): void {
    if (this.#isOver) return;
    this.#failure = { reason };
    this.#isOver = true;
    this.#serve();
  }

  abort(reason: unknown): void {
    this.#unread = new LinkedList();
    this.fail(reason);
  }

  next(): Promise<Next> {
    return new Promise((resolve, reject) => {
      this.#readers.push({ resolve, reject });
      this.#serve();
    });
  }

  async return(): Promise<Next> {
    this.#unread = new LinkedList();
    this.#failure = undefined;
    this.#isOver = true;
    this.#serve();
    this.onLeave();
    return DONE;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #serve(): void {
    while (this.#readers.length > 0 && (this.#unread.size > 0 || this.#isOver)) {
      const reader = this.#readers.shift();
      const token = this.#unread.take();
      if (token) reader?.resolve({ done: false, value: token });
      else if (!this.#failure) reader?.resolve(DONE);
      else {
        reader?.reject(this.#failure.reason);
        this.#failure = undefined;
      }
    }
  }
}
