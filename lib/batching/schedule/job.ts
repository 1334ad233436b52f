import type { Link } from '../../support/linked-list.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { ItemList } from '../../values/tree/value.js';
import type { GroupRequest } from '../settings/target.js';

/** A request that waits for its answer. */
export interface Job extends GroupRequest {
  /** Its arguments, as the fields of one tuple. */
  readonly root: ItemList;
  readonly rows: number;
  /** Device tensors to dispose of once nothing will run this request again. */
  readonly held: Tensor[];
  readonly arrived: number;
  readonly resolve: (result: unknown) => void;
  readonly reject: (reason: unknown) => void;
  /** Its place in the queue, while it waits there. */
  link: Link<Job> | undefined;
  /** Answered, failed or withdrawn. */
  settled: boolean;
}

export function fail(job: Job, reason: unknown): void {
  if (job.settled) return;
  job.settled = true;
  job.reject(reason);
}
