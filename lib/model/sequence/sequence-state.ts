import { disposeKept, retainKept } from '../../values/tree/kept-in.js';
import type { HiddenState } from './hidden-state.js';

/** All that a sequence remembers between two steps. It never changes, so a step can be repeated and a fork costs nothing. */
export interface SequenceState {
  readonly hidden: HiddenState;
  /** By the index of each carry, as a caller would pass them. */
  readonly carried: readonly unknown[];
}

export function retainState(state: SequenceState): SequenceState {
  state.hidden.retain();
  retainKept(state.carried);
  return state;
}

export function releaseState(state: SequenceState | undefined): void {
  state?.hidden.release();
  disposeKept(state?.carried);
}
