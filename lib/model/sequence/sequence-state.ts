import { disposeResident, retainResident } from '../../values/tree/resident-in.js';
import type { HiddenState } from './hidden-state.js';

/** A sequence's state between two steps. It is immutable, so a step can be repeated and a fork copies nothing. */
export interface SequenceState {
  readonly hidden: HiddenState;
  /** The carried values by `Carry.index`, in the form in which a caller would pass them. */
  readonly carried: readonly unknown[];
}

export function retainState(state: SequenceState): SequenceState {
  state.hidden.retain();
  retainResident(state.carried);
  return state;
}

export function releaseState(state: SequenceState | undefined): void {
  state?.hidden.release();
  disposeResident(state?.carried);
}
