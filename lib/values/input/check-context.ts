import { MAX_CONTAINERS, MAX_PLAIN_ELEMENTS, MAX_VALUES } from '../../support/limits.js';
import type { Value } from '../tree/value.js';
import { Mismatch } from './mismatch.js';
import type { FactsAt } from './tensor-facts.js';

/** Turns a JS value into the Value of one declared type, or throws a Mismatch. */
export type Checker = (value: unknown, known: FactsAt, context: CheckContext) => Value;

/** The state of checking one call. */
export class CheckContext {
  depth = 0;
  #values = 0;
  #containers = 0;
  #plainElements = 0;

  constructor(
    /** The model whose class instances may be passed. */
    readonly owner: object | undefined,
    /** Whether tensors come without their batch axis. */
    readonly sample: boolean,
  ) {}

  /** Called before a container is read, so that an oversized one is refused without any work. */
  count(values: number): void {
    this.#values += values;
    if (this.#values > MAX_VALUES) throw overLimit(`${MAX_VALUES} values outside its tensors`, 'Pass a tensor');
    if (++this.#containers > MAX_CONTAINERS) throw overLimit(`${MAX_CONTAINERS} containers`, 'Pass a tensor');
  }

  /** Called before plain arrays become a tensor. Repeated references to one row could exceed all memory. */
  countPlainElements(elements: number): void {
    this.#plainElements += elements;
    if (this.#plainElements <= MAX_PLAIN_ELEMENTS) return;
    throw overLimit(`${MAX_PLAIN_ELEMENTS} tensor elements in plain arrays`, 'Pass a typed array');
  }
}

function overLimit(limit: string, fix: string): Mismatch {
  return new Mismatch(`a call is limited to ${limit}. ${fix}, or split it.`, {});
}
