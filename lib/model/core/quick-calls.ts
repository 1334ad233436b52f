// Handing a call to an inference thread and back takes as long as a small model does. So while one caller awaits such
// calls one after another, and nothing else is going on, they run on the JavaScript thread.
import { addon } from '../../bridge/addon.js';
import { lastEndedTicket } from '../../bridge/operations.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';

const QUICK_MS = 0.25;
/** Two calls in a row that take this long send the next ones back. One alone may have lost its core for a while. */
const SLOW_MS = 0.5;
const QUICK_CALLS_IN_A_ROW = 32;
/** A loop of awaits would otherwise never let timers and I/O in. */
const YIELD_AFTER_MS = 0.5;

let lastYield = 0;
/** A call that ran on this thread has yet to reach its caller. */
let isAnswering = false;
let endYield: (() => void) | undefined;

/** Call it before any other call starts, so that answers keep their order. */
export function answerAtOnce(): void {
  endYield?.();
  endYield = undefined;
}

function yieldToEvents(): Promise<void> {
  return new Promise((resolve) => {
    endYield = resolve;
    setImmediate(resolve);
  });
}

/** Equal for arguments that make a method of fixed work take the same time. */
function formOf(value: Value): string {
  if (Tensor.isTensor(value)) return `${value.dtype}${value.shape};`;
  if (typeof value !== 'object' || value === null) return `${value};`;
  if (value instanceof Uint8Array) return `${value.length};`;
  if ('items' in value) return `[${'keys' in value ? value.keys.map(formOf) : ''}${value.items.map(formOf)}]`;
  // Nothing is known of an object's contents.
  return 'name' in value ? value.name : value.kind === 'default' ? '' : String(Math.random());
}

export class QuickCalls {
  readonly #hasFixedWork: () => boolean;
  #isEligible: boolean | undefined;
  #form = '';
  #streak = 0;
  #wasSlow = false;
  /** The latest operation of the streak. Any other in between would need this thread's helper threads gone. */
  #ticket: number | undefined;

  constructor(hasFixedWork: () => boolean) {
    this.#hasFixedWork = hasFixedWork;
  }

  /** Where a call is to run: by `runHere`, or on the pool, where `timer` watches a call that is alone. */
  placeOf(args: readonly Value[]): 'here' | 'timed' | 'pool' {
    const ticket = lastEndedTicket();
    if (this.#isEligible === false || ticket === undefined || isAnswering) return 'pool';
    const form = this.#streak > 0 ? args.map(formOf).join('') : '';
    if (this.#streak > 1 && (ticket !== this.#ticket || form !== this.#form)) this.#streak = 0;
    this.#form = form;
    if (this.#streak >= QUICK_CALLS_IN_A_ROW && addon().takeIdleCores()) {
      this.#isEligible ??= this.#hasFixedWork();
      if (this.#isEligible) return 'here';
    }
    this.#ticket = ticket + 1;
    return 'timed';
  }

  /** What to call when the call that starts now has its result. Chaining to its promise would let later calls overtake it. */
  timer(): () => void {
    const start = performance.now();
    return () => {
      this.#streak = performance.now() - start < QUICK_MS ? this.#streak + 1 : 0;
    };
  }

  async runHere(call: () => unknown): Promise<unknown> {
    const start = performance.now();
    isAnswering = true;
    try {
      return call();
    } finally {
      const end = performance.now();
      const isSlow = end - start > SLOW_MS;
      if (isSlow && this.#wasSlow) this.#streak = 0;
      this.#wasSlow = isSlow;
      const yields = end - lastYield > YIELD_AFTER_MS;
      await (yields ? yieldToEvents() : undefined);
      if (yields) lastYield = performance.now();
      isAnswering = false;
    }
  }
}
