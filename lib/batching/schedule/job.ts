import { type Link, LinkedList } from '../../support/linked-list.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList } from '../../values/tree/value.js';
import type { DissectedRequest } from '../merge/layout.js';
import type { CallOutcome } from '../plans/verifier.js';

/** A request that waits for its answer. */
export interface Job {
  readonly root: ItemList;
  /** Device tensors to dispose of once nothing will run this request again. */
  readonly held: Tensor[];
  arrived: number;
  /** Its caller's, which may give up on it. */
  signal: AbortSignal | undefined;
  readonly resolve: (result: unknown) => void;
  readonly reject: (reason: unknown) => void;
  /** Set while it waits. */
  position: QueuePosition | undefined;
  /** Answered, failed or withdrawn. */
  settled: boolean;
  /** The copy that took its place, when a change of state cut its batch short. */
  successor: Job | undefined;
  /**
   * The outcome of running it alone for a check. That run counts as a model call if it becomes the answer, else as a
   * check call.
   */
  alone: { readonly outcome: CallOutcome; readonly ms: number } | undefined;
}

/** A waiting job, taken apart under one interpretation of the signature. */
export interface QueuedRequest extends DissectedRequest {
  readonly job: Job;
}

/** The waiting requests that could share a call. */
export class Group extends LinkedList<QueuedRequest> {
  rows = 0;
}

/** A job's places in the queue. Until a plan is verified, it waits in a group for each way to merge it. */
export interface QueuePosition {
  readonly link: Link<Job>;
  readonly places: { readonly group: Group; readonly link: Link<QueuedRequest> }[];
}

export function fail(job: Job, reason: unknown): void {
  if (job.settled) return;
  job.settled = true;
  job.reject(reason);
}
