import { addon } from '../runtime/addon.js';
import { usableCpus } from '../runtime/cpus.js';
import { toError } from '../runtime/failures.js';
import { readOptions, wholeNumber } from '../values/options.js';

export interface Configuration {
  /** Threads that one operator may use. By default, the cores that this process may use. */
  threads?: number;
  /** Threads for models that call `torch.jit.fork`. LibTorch lets a process set this once. */
  interopThreads?: number;
}

// OpenMP ends the process when it cannot start a thread.
const threadCount = wholeNumber(1, 1024);

function setThreads(threads: number, interopThreads: number): void {
  const failure = addon().setThreads(threads, interopThreads);
  if (failure) throw toError(failure);
}

/** Sets thread counts for the whole process. */
export function configure(options: Configuration): void {
  const { threads = 0, interopThreads = 0 } = readOptions('options', options, {
    threads: threadCount,
    interopThreads: threadCount,
  });
  setThreads(threads, interopThreads);
}

/** Chooses the default thread count, unless some thread of the process already has chosen one. */
export function settleThreads(): void {
  const { count, chosen } = addon().threads();
  if (chosen) return;
  const stated = process.env.OMP_NUM_THREADS || process.env.MKL_NUM_THREADS;
  setThreads(stated ? count : Math.min(count, usableCpus()), 0);
}
