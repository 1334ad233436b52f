import type { Tensor } from '../values/tensor.js';
import type { Sequence } from '../values/value.js';
import type { Member } from './layout.js';
import type { Outcome } from './verify.js';

/** A request that waits for its answer. */
export interface Job {
  readonly root: Sequence;
  /** Device tensors to dispose of once nothing will run this request again. */
  readonly held: Tensor[];
  readonly arrived: number;
  readonly resolve: (result: unknown) => void;
  readonly reject: (reason: unknown) => void;
  /** Answered, failed or withdrawn. */
  settled: boolean;
  /** Its run alone, made for a check. Whether that was a check call depends on whether it becomes the answer. */
  alone: { readonly outcome: Outcome; readonly ms: number } | undefined;
}

/** A job as one plan reads it. */
export interface Entry extends Member {
  readonly job: Job;
}

export function fail(job: Job, reason: unknown): void {
  if (job.settled) return;
  job.settled = true;
  job.reject(reason);
}
