import { usableCpus } from '../runtime/cpus.js';
import { oneOf, readOptions, wholeNumber } from '../values/input/options.js';
import { addon } from './addon.js';

export interface Configuration {
  /** Threads that one operator may use. By default, the cores that this process may use and is getting. */
  threads?: number;
  /** Threads for models that call `torch.jit.fork`. LibTorch lets a process set this once. */
  interopThreads?: number;
  /** The engine that a quantised file was made for. Set it before the file is loaded. */
  quantizedEngine?: 'x86' | 'fbgemm' | 'onednn' | 'qnnpack';
}

// OpenMP ends the process when it cannot start a thread.
const threadCount = wholeNumber(1, 1024);
const engine = oneOf(['x86', 'fbgemm', 'onednn', 'qnnpack']);
const CHECKS = { threads: threadCount, interopThreads: threadCount, quantizedEngine: engine };

/** Changes settings of the whole process. */
export function configure(options: Configuration): void {
  const { threads = 0, interopThreads = 0, quantizedEngine } = readOptions('options', options, CHECKS);
  if (quantizedEngine) addon().setQuantizedEngine(quantizedEngine);
  addon().setThreads(threads, interopThreads, true);
}

/** Sets the default number of threads, unless any thread of the process has already set a number. */
export function setDefaultThreads(): void {
  const { count, chosen } = addon().threads();
  if (chosen) return;
  const stated = process.env.OMP_NUM_THREADS || process.env.MKL_NUM_THREADS;
  addon().setThreads(stated ? count : Math.min(count, usableCpus()), 0, Boolean(stated));
}
