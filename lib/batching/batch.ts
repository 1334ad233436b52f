import { CallSite } from '../support/call-site.js';
import { TorchError } from '../support/errors.js';
import { argumentError, Mismatch, reading } from '../values/input/mismatch.js';
import type { ItemList } from '../values/tree/value.js';
import type { Job } from './schedule/job.js';
import { Scheduler } from './schedule/scheduler.js';
import { readBatchOptions, type Settings } from './settings/options.js';
import type { CheckingTarget } from './settings/target.js';
import { BatchSetup } from './setup.js';

function atIndex(error: unknown, index: number): unknown {
  if (error instanceof TorchError) error.index = index;
  return error;
}

/** Every request is checked before any runs. */
function checkAll({ target, intake }: BatchSetup, requests: unknown, { stack }: Settings): ItemList[] {
  if (!Array.isArray(requests)) throw argumentError('requests', 'an array of requests', requests);
  const roots: ItemList[] = [];
  for (let index = 0; index < requests.length; index++) {
    try {
      roots.push(intake.rootOf(target.check(requests[index], 'batch', stack)));
    } catch (thrown) {
      throw atIndex(thrown instanceof TorchError ? thrown : Mismatch.at(thrown).toError(), index);
    }
  }
  intake.rules.assertMatchArguments(roots);
  return roots;
}

function runAll(setup: BatchSetup, roots: readonly ItemList[], settings: Settings): Promise<unknown[]> {
  const scheduler = new Scheduler(setup, settings);
  if (roots.length > 1) setup.warnIfNotJoined(settings);
  const site = new CallSite();
  const results: unknown[] = roots.map(() => undefined);
  const jobs: (Job | undefined)[] = [];
  const bypassing: Promise<void>[] = [];
  let failure: { index: number; error: unknown } | undefined;

  for (const [index, root] of roots.entries()) {
    const resolve = (result: unknown) => {
      results[index] = result;
    };
    const reject = (error: unknown) => {
      if (failure && failure.index < index) return;
      failure = { index, error };
      // Earlier requests still run, since one of them may be the first to fail.
      for (const job of jobs.splice(index + 1)) if (job) scheduler.withdraw(job, error);
    };
    try {
      if (scheduler.mustBypass(root)) bypassing.push(scheduler.runNow(root, undefined, false).then(resolve, reject));
      else jobs[index] = scheduler.enqueue(root, resolve, reject);
    } catch (error) {
      reject(error);
      break;
    }
  }
  return Promise.all([scheduler.drain(), ...bypassing]).then(() => {
    if (failure) throw atIndex(site.adopt(failure.error), failure.index);
    return results;
  });
}

/** Runs requests in groups, and gives their results in order. */
export async function runBatch(target: CheckingTarget, requests: unknown, options: unknown): Promise<unknown[]> {
  const settings = readBatchOptions(options);
  const setup = BatchSetup.for(target, settings);
  const roots = reading('requests', () => checkAll(setup, requests, settings));
  return runAll(setup, roots, settings);
}

/** Runs requests as `runBatch` does, unless that would change the model's state, and reports what they shared. */
export async function explainBatching(target: CheckingTarget, requests: unknown, options: unknown): Promise<string> {
  const settings = readBatchOptions(options);
  const setup = BatchSetup.for(target, settings);
  const roots = reading('requests', () => checkAll(setup, requests, settings));
  const before = target.lockstepReport();
  if (!target.stateful) await runAll(setup, roots, settings);
  return setup.explain(before);
}
