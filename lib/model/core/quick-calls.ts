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

/** Equal for arguments that make a method of fixed work take the same time. */
function formOf(value: Value): string {
  if (Tensor.isTensor(value)) return `${value.dtype}${value.shape};`;
  if (typeof value !== 'object' || value === null) return `${value};`;
  if (value instanceof Uint8Array) return `${value.length};`;
  if ('items' in value) return `[${'keys' in value ? value.keys.map(formOf) : ''}${value.items.map(formOf)}]`;
  // Nothing is known of an object's contents.
  return 'name' in value ? value.name : value.kind === 'default' ? '' : String(Math.random());
}

/** The ways to run one method's call without options. */
export interface QuickTarget {
  hasFixedWork(): boolean;
  runOnPool(args: readonly Value[]): Promise<unknown>;
  runSync(args: readonly Value[]): unknown;
}

export class QuickCalls {
  readonly #target: QuickTarget;
  #isEligible: boolean | undefined;
  #form = '';
  #streak = 0;
  #wasSlow = false;
  /** The latest operation of the streak. Any other in between would need this thread's helper threads gone. */
  #ticket: number | undefined;

  constructor(target: QuickTarget) {
    this.#target = target;
  }

  run(args: readonly Value[]): Promise<unknown> {
    const ticket = lastEndedTicket();
    if (this.#isEligible === false || ticket === undefined || isAnswering) return this.#target.runOnPool(args);
    const form = this.#streak > 0 ? args.map(formOf).join('') : '';
    if (this.#streak > 1 && (ticket !== this.#ticket || form !== this.#form)) this.#streak = 0;
    this.#form = form;
    if (this.#streak >= QUICK_CALLS_IN_A_ROW && addon().isIdle()) {
      this.#isEligible ??= this.#target.hasFixedWork();
      if (this.#isEligible) return this.#runHere(args);
    }
    const start = performance.now();
    const running = this.#target.runOnPool(args);
    this.#ticket = ticket + 1;
    return running.then((result) => {
      this.#streak = performance.now() - start < QUICK_MS ? this.#streak + 1 : 0;
      return result;
    });
  }

  async #runHere(args: readonly Value[]): Promise<unknown> {
    const start = performance.now();
    isAnswering = true;
    try {
      return this.#target.runSync(args);
    } finally {
      const end = performance.now();
      const isSlow = end - start > SLOW_MS;
      if (isSlow && this.#wasSlow) this.#streak = 0;
      this.#wasSlow = isSlow;
      const yields = end - lastYield > YIELD_AFTER_MS;
      await (yields ? new Promise(setImmediate) : undefined);
      if (yields) lastYield = performance.now();
      isAnswering = false;
    }
  }
}
