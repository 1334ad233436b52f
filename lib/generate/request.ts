import type { Draw } from '../bridge/kept.js';
import { onAbort } from '../support/abort.js';
import { TorchError } from '../support/errors.js';
import type { Value } from '../values/tree/value.js';
import type { FinishReason, TokenQueue } from './generation.js';
import type { Settings } from './options.js';
import type { Speller } from './speller.js';

export interface Plan {
  /** What the model reads before it answers. A list is a choice, which the model makes. */
  readonly prompt: readonly (number | readonly number[])[];
  /** The encoder's checked arguments. */
  readonly inputs: readonly Value[] | undefined;
  readonly maxTokens: number;
  readonly sampling: Pick<Draw, 'temperature' | 'topK' | 'topP' | 'seed'>;
  readonly stopTokens: readonly number[];
  readonly speller: Speller | undefined;
  readonly signal: AbortSignal | undefined;
}

const NONE: readonly number[] = [];

/** One generation, as the scheduler sees it: which tokens the model is to read next, and what becomes of its draws. */
export class Request {
  readonly acceptedAt = performance.now();
  /** Tokens that the model has read. */
  position = 0;
  /** Tokens that the model has added to the prompt. */
  generated = 0;
  /** Called once, however it ends. */
  onOver: () => void = () => {};
  readonly #tokens: (number | readonly number[])[];
  readonly #stopListening: (() => void) | undefined;
  #isOver = false;

  constructor(
    readonly plan: Plan,
    private readonly settings: Settings,
    private readonly queue: TokenQueue,
  ) {
    const { prompt, signal } = plan;
    this.#tokens = [...prompt];
    queue.onLeave = () => this.#end();
    this.#stopListening =
      signal &&
      onAbort(signal, () => {
        queue.abort(signal.reason);
        this.#end();
      });
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  /** The next tokens to read: at most `limit`, and none past a choice. */
  unread(limit: number): number[] {
    const next = this.#tokens.slice(this.position, this.position + limit);
    const choice = next.findIndex((token) => typeof token !== 'number');
    return (choice < 0 ? next : next.slice(0, choice)) as number[];
  }

  /** How to draw the token after `count` more have been read; undefined where the prompt has it. */
  drawAfter(count: number): Draw | undefined {
    const next = this.#tokens[this.position + count];
    if (typeof next === 'number') return undefined;
    const draw = { ...this.plan.sampling, turn: this.generated };
    if (next) return { ...draw, temperature: 0, banned: NONE, allowed: next };
    const { bannedTokens, bannedFirstTokens } = this.settings;
    const banned = this.generated === 0 ? [...bannedTokens, ...bannedFirstTokens] : bannedTokens;
    return { ...draw, banned, allowed: NONE };
  }

  /** The model has read `count` more, and `drawn` came of `drawAfter`. */
  advance(count: number, drawn: number | undefined): void {
    this.position += count;
    if (this.#isOver || drawn === undefined) return;
    const wasChoice = this.position < this.#tokens.length;
    this.#tokens[this.position] = drawn;
    if (drawn < 0) {
      const fix = 'In float16 that is usually an overflow: use bfloat16 or float32.';
      this.fail(new TorchError('ERR_TORCH_EXECUTION', `The logits for token ${this.position} are not finite. ${fix}`));
    } else if (!wasChoice) {
      this.#answerWith(drawn);
    }
  }

  finish(reason: FinishReason): void {
    const rest = this.plan.speller?.finish();
    for (const token of rest?.tokens ?? []) this.queue.push(token);
    this.queue.finish(rest?.stopped ? 'stop' : reason);
    this.#end();
  }

  fail(reason: unknown): void {
    this.queue.fail(reason);
    this.#end();
  }

  #answerWith(id: number): void {
    const { speller, stopTokens, maxTokens } = this.plan;
    const reason = this.settings.endTokens.includes(id) ? 'end' : stopTokens.includes(id) ? 'stop' : undefined;
    if (reason) {
      this.finish(reason);
      return;
    }
    const { tokens, stopped } = speller?.add(id) ?? { tokens: [{ id, text: '' }], stopped: false };
    this.generated++;
    for (const token of tokens) this.queue.push(token);
    if (stopped) {
      this.queue.finish('stop');
      this.#end();
    } else if (this.generated >= maxTokens || this.#tokens.length >= this.settings.contextLength) {
      this.finish('length');
    }
  }

  #end(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#stopListening?.();
    this.onOver();
  }
}
