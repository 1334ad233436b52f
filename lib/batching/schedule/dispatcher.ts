import { hasCode } from '../../support/errors.js';
import type { Intake } from '../intake/intake.js';
import type { Counters } from '../settings/stats.js';
import { type BatchTarget, Failed } from '../settings/target.js';
import { fail, type Job } from './job.js';

/** Resolves to the result of a call or to a `Failed`. It rejects only when the device is lost. */
export async function outcomeOf(call: () => Promise<unknown>): Promise<unknown> {
  try {
    return await call();
  } catch (error) {
    if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) throw error;
    return new Failed(error);
  }
}

/** Hands jobs to the model, and gives each its answer. */
export class Dispatcher {
  constructor(
    readonly target: BatchTarget,
    readonly intake: Intake,
    readonly counters: Counters,
  ) {}

  /** Settles every job, unless the device is lost. All the jobs reach the addon before the first await. */
  async run(jobs: readonly Job[]): Promise<void> {
    if (jobs.length < 2 || !this.target.hasGraph || this.target.stateful) return this.#runSingly(jobs);
    const { stateVersion } = this.target;
    const start = performance.now();
    const outcomes = (await outcomeOf(() => this.target.runGroup(jobs))) as unknown[] | Failed;
    this.counters.modelCall(jobs.length, performance.now() - start);
    // One request can fail a whole group, such as by a result too large for Node. Retry singly, unless the state
    // changed.
    if (outcomes instanceof Failed && stateVersion === this.target.stateVersion) return this.#runSingly(jobs);
    for (let index = 0; index < jobs.length; index++) {
      this.settle(jobs[index] as Job, outcomes instanceof Failed ? outcomes : outcomes[index]);
    }
  }

  settle(job: Job, outcome: unknown): void {
    if (outcome instanceof Failed) {
      fail(job, outcome.error);
    } else if (job.settled) {
      this.target.discard?.(outcome);
    } else {
      try {
        job.resolve(this.intake.answer(outcome));
        job.settled = true;
      } catch (error) {
        this.target.discard?.(outcome);
        fail(job, error);
      }
    }
  }

  async #runSingly(jobs: readonly Job[]): Promise<void> {
    // Each call is timed from the end of the previous one, because until then it was waiting in the addon.
    let start = performance.now();
    const runOne = async (job: Job) => {
      const outcome = await outcomeOf(() => this.target.run(job.args, job.signal, job.options));
      const end = performance.now();
      this.counters.modelCall(1, end - start);
      start = end;
      this.settle(job, outcome);
    };
    await Promise.all(jobs.filter(({ settled }) => !settled).map(runOne));
  }
}
