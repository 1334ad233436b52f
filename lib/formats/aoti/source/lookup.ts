import type { Expression } from './expression.js';

export interface Loop {
  readonly name: string;
  readonly from: Expression;
  readonly to: Expression;
}

/** A place where compiled code uses the elements of an input as indices. */
export interface Lookup {
  readonly input: number;
  /** The kernel's size arguments, which the other expressions use. */
  readonly sizes: readonly (readonly [name: string, value: Expression])[];
  readonly loops: readonly Loop[];
  readonly offset: Expression;
  readonly count: Expression;
  readonly wraps: boolean;
}
