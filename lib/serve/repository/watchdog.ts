import { MAX_TIMER_MS } from '../../support/limits.js';
import type { Backend } from '../backends/backend.js';

/** The time that a call gets to notice that it was aborted. */
const GRACE_MS = 500;

/**
 * Tells a stuck model from a busy one. An aborted request rejects at once, but its call may run on: a call that writes
 * state, a compiled package and a single long operator cannot be stopped. The model is stuck once such a call is past
 * the deadline and nothing else has been answered for as long. The model recovers when the call ends.
 */
export class Watchdog {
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

  /** Starts watching after a request is aborted. `start` is when that request reached the model. */
  async abandoned(start: number): Promise<void> {
    if (this.#isWatching || !this.backend.whenIdle) return;
    this.#isWatching = true;
    this.#scheduleCheck(start, GRACE_MS);
    await this.backend.whenIdle();
    clearTimeout(this.#timer);
    if (this.isStuck) this.note('It is no longer stuck.');
    this.#isWatching = this.isStuck = false;
  }

  #scheduleCheck(start: number, afterMs: number): void {
    const check = () => {
      const leftMs = Math.max(start, this.#lastAnswer) + this.limitMs + GRACE_MS - performance.now();
      if (leftMs > 0) return this.#scheduleCheck(start, leftMs);
      this.isStuck = true;
      this.note(`It is stuck: a call that nobody waits for has run for over ${this.limitMs} ms.`);
      this.backend.interrupt?.();
    };
    this.#timer = setTimeout(check, Math.min(afterMs, MAX_TIMER_MS)).unref();
  }
}
