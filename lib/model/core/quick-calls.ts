// Handing a call to an inference thread and back takes as long as a small model takes to run. While one caller awaits
// such calls one after another, and nothing else is running, the calls therefore run on the JavaScript thread.
import { addon } from '../../bridge/addon.js';
import { lastEndedTicket } from '../../bridge/operations.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';

const QUICK_MS = 0.25;
/** After two calls in a row this slow, calls return to the pool. One slow call may only have lost its core briefly. */
const SLOW_MS = 0.5;
const QUICK_CALLS_IN_A_ROW = 32;
/** A loop of awaits would otherwise never let timers and I/O in. */
const YIELD_AFTER_MS = 0.5;

let lastYield = 0;
/** A call that ran on this thread has yet to reach its caller. */
let isAnswering = false;
let endYield: (() => void) | undefined;

/**
 * Ends a quick call's yield to the event loop. Call this before starting any call, so that results keep their order.
 */
export function endPendingYield(): void {
  endYield?.();
  endYield = undefined;
}

function yieldToEvents(): Promise<void> {
  return new Promise((resolve) => {
    endYield = resolve;
    setImmediate(resolve);
  });
}

/** A key that is equal for arguments on which a method with fixed work takes the same time. */
function workloadKey(value: Value): string {
  if (Tensor.isTensor(value)) return `${value.dtype}${value.shape};`;
  if (typeof value !== 'object' || value === null) return `${value};`;
  if (value instanceof Uint8Array) return `${value.length};`;
  if ('items' in value) return `[${'keys' in value ? value.keys.map(workloadKey) : ''}${value.items.map(workloadKey)}]`;
  // An object's contents are unknown, so its key never matches.
  return 'name' in value ? value.name : value.kind === 'default' ? '' : String(Math.random());
}

export class QuickCalls {
  readonly #hasFixedWork: () => boolean;
  #isEligible: boolean | undefined;
  #workload = '';
  #streak = 0;
  #wasSlow = false;
  /**
   * The ticket of the streak's latest call. Any other operation ends the streak, because starting one releases this
   * thread's OpenMP threads, and a quick call would have to start them again.
   */
  #ticket: number | undefined;

  constructor(hasFixedWork: () => boolean) {
    this.#hasFixedWork = hasFixedWork;
  }

  /** Where to run a call: by `runHere`, on the pool while `timer` measures it, or on the pool without measuring. */
  routeOf(args: readonly Value[]): 'here' | 'timed' | 'pool' {
    const ticket = lastEndedTicket();
    if (this.#isEligible === false || ticket === undefined || isAnswering) return 'pool';
    const workload = this.#streak > 0 ? args.map(workloadKey).join('') : '';
    if (this.#streak > 1 && (ticket !== this.#ticket || workload !== this.#workload)) this.#streak = 0;
    this.#workload = workload;
    if (this.#streak >= QUICK_CALLS_IN_A_ROW && addon().takeIdleCores()) {
      this.#isEligible ??= this.#hasFixedWork();
      if (this.#isEligible) return 'here';
    }
    this.#ticket = ticket + 1;
    return 'timed';
  }

  /**
   * Starts timing a call, and returns the function to call when its result arrives. This is a callback because an extra
   * link in the promise chain would let later calls settle first.
   */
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
