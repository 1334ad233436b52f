import type { Knowledge } from '../declarations.js';
import { MAX_VALUES } from '../limits.js';
import { Mismatch } from '../mismatch.js';
import type { PathMatcher } from '../paths.js';
import type { Value } from '../value.js';

/** What is known at and below the place being checked. */
export type Known = PathMatcher<Knowledge> | undefined;

/** Turns a JS value into the Value of one declared type, or throws a Mismatch. */
export type Checker = (value: unknown, known: Known, context: CheckContext) => Value;

/** The state of checking one call. */
export class CheckContext {
  depth = 0;
  #values = 0;

  constructor(
    /** The model whose class instances may be passed. */
    readonly owner: object | undefined,
    /** Whether tensors come without their batch axis. */
    readonly sample: boolean,
  ) {}

  /** Called before a container is read, so that an oversized one costs nothing. */
  count(values: number): void {
    this.#values += values;
    if (this.#values <= MAX_VALUES) return;
    throw new Mismatch(
      `a call is limited to ${MAX_VALUES} values outside its tensors. Pass a tensor, or split it.`,
      {},
    );
  }
}
