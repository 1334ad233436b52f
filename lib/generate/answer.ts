// What a caller reads: the chosen tokens with their text, up to whatever ends the generation.
import type { Choice } from './beam-search.js';
import { type Decoding, Detokenizer } from './detokenizer.js';
import type { FinishReason, Token, TokenQueue } from './generation.js';
import type { Settings } from './options.js';

export class Answer {
  /** What has been yielded. */
  readonly ids: number[] = [];
  text = '';
  readonly #detokenizer: Detokenizer | undefined;

  constructor(
    private readonly settings: Settings,
    decoding: Decoding | undefined,
    prompt: readonly number[],
    private readonly queue: TokenQueue,
  ) {
    const stopTexts = settings.stop?.filter((each) => typeof each === 'string') ?? [];
    this.#detokenizer = decoding && new Detokenizer(decoding, prompt, stopTexts);
  }

  /** Returns why the answer ends at this token, if it does. */
  add({ id, logprob, alternatives }: Choice): FinishReason | undefined {
    const { endTokens, stop, logprobs } = this.settings;
    if (endTokens.includes(id)) return 'end';
    if (stop?.includes(id)) return 'stop';
    const token: Token = { id, text: '' };
    if (logprobs !== undefined) {
      token.logprob = logprob;
      token.alternatives = alternatives.map((each) => ({ ...each, text: this.#detokenizer?.peek(each.id) ?? '' }));
    }
    return this.#yield(this.#detokenizer?.add(token) ?? { tokens: [token], stopped: false });
  }

  finish(reason: FinishReason): void {
    const rest = this.#detokenizer?.finish();
    this.queue.finish((rest && this.#yield(rest)) ?? reason);
  }

  #yield({ tokens, stopped }: { tokens: Token[]; stopped: boolean }): 'stop' | undefined {
    for (const token of tokens) {
      this.ids.push(token.id);
      this.text += token.text;
      this.queue.push(token);
    }
    return stopped ? 'stop' : undefined;
  }
}
