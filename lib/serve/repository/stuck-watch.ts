import { MAX_TIMER_MS } from '../../support/limits.js';
import type { Backend } from '../backends/backend.js';

/** For a call to notice that it was aborted. */
const GRACE_MS = 500;

/**
 * Tells a model that is stuck from one that is only busy. A request that is aborted leaves at once, but its call may
 * go on: one that writes state, a compiled package or one long operator cannot be stopped. The model is stuck when
 * such a call is past the deadline, and nothing else has been answered for as long. It recovers when the call ends.
 */
export class StuckWatch {
  isStuck = false;
  #isWatching = false;
  #lastAnswer = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly limitMs: number,
    private readonly note: (text: string) => void,
  ) {}

  answered(at: number): void {
    this.#lastAnswer = at;
  }

  /** `start` is when the request that was aborted reached the model. */
  async abandoned(start: number): Promise<void> {
    if (this.#isWatching || !this.backend.whenFree) return;
    this.#isWatching = true;
    this.#look(start, GRACE_MS);
    await this.backend.whenFree();
    clearTimeout(this.#timer);
    if (this.isStuck) this.note('It is no longer stuck.');
    this.#isWatching = this.isStuck = false;
  }

  #look(start: number, afterMs: number): void {
    const judge = () => {
      const leftMs = Math.max(start, this.#lastAnswer) + this.limitMs + GRACE_MS - performance.now();
      if (leftMs > 0) return this.#look(start, leftMs);
      this.isStuck = true;
      this.note(`It is stuck: a call that nobody waits for has run for over ${this.limitMs} ms.`);
      this.backend.interrupt?.();
    };
    this.#timer = setTimeout(judge, Math.min(afterMs, MAX_TIMER_MS)).unref();
  }
}
