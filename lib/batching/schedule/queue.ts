import { LinkedList } from '../../support/linked-list.js';
import type { Job } from './job.js';

/** How many oversized requests `take` skips before it gives up. This bounds the work for each group. */
const LOOK_AHEAD = 128;

/** The waiting requests, in order of arrival. Any of them can share a group with any other. */
export class Queue {
  readonly #maxRows: number;
  readonly #line = new LinkedList<Job>();
  #rows = 0;

  constructor(maxRows: number) {
    this.#maxRows = maxRows;
  }

  get size(): number {
    return this.#line.size;
  }

  get oldest(): Job | undefined {
    return this.#line.first?.item;
  }

  /** Whether enough rows wait to fill a group. */
  get isFull(): boolean {
    return this.#rows >= this.#maxRows;
  }

  add(job: Job): void {
    job.link = this.#line.add(job);
    this.#rows += job.rows;
  }

  /** Returns false if the job was not in the queue. */
  remove(job: Job): boolean {
    if (!job.link) return false;
    this.#line.remove(job.link);
    job.link = undefined;
    this.#rows -= job.rows;
    return true;
  }

  /** Removes the oldest job, however large, and the next ones that fit beside it. */
  take(): Job[] {
    const jobs: Job[] = [];
    let room = this.#maxRows;
    let looksLeft = LOOK_AHEAD;
    for (let link = this.#line.first; link && room > 0 && looksLeft > 0; link = link.next) {
      if (jobs.length > 0 && link.item.rows > room) {
        looksLeft--;
      } else {
        jobs.push(link.item);
        room -= link.item.rows;
      }
    }
    for (const job of jobs) this.remove(job);
    return jobs;
  }
}
