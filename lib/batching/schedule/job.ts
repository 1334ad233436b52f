import { Chain, type Link } from '../../support/linked-list.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { Sequence } from '../../values/tree/value.js';
import type { Member } from '../merge/layout.js';
import type { Outcome } from '../plans/verifier.js';

/** A request that waits for its answer. */
export interface Job {
  readonly root: Sequence;
  /** Device tensors to dispose of once nothing will run this request again. */
  readonly held: Tensor[];
  arrived: number;
  readonly resolve: (result: unknown) => void;
  readonly reject: (reason: unknown) => void;
  /** Set while it waits. */
  ticket: Ticket | undefined;
  /** Answered, failed or withdrawn. */
  settled: boolean;
  /** The copy that took its place, when a change of state cut its batch short. */
  successor: Job | undefined;
  /** Its run alone, made for a check. Whether that was a check call depends on whether it becomes the answer. */
  alone: { readonly outcome: Outcome; readonly ms: number } | undefined;
}

/** A job as one plan reads it. */
export interface Entry extends Member {
  readonly job: Job;
}

/** The waiting requests that could share a call. */
export class Group extends Chain<Entry> {
  rows = 0;
}

/** A job's places in the queue. Until a plan is proven, it waits in a group for each way to merge it. */
export interface Ticket {
  readonly link: Link<Job>;
  readonly places: { readonly group: Group; readonly link: Link<Entry> }[];
}

export function fail(job: Job, reason: unknown): void {
  if (job.settled) return;
  job.settled = true;
  job.reject(reason);
}
