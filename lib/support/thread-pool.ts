import { Piscina } from 'piscina';

/**
 * Runs the default export of a file on worker threads, which start on demand. An idle thread does not keep the process
 * alive, and ends to give back its heap.
 */
export function threadPool<Task, Result>(filename: string, maxThreads: number): Piscina<Task, Result> {
  const pool = new Piscina<Task, Result>({
    filename,
    minThreads: 0,
    maxThreads,
    idleTimeout: 10_000,
    stricterFIFO: true,
    recordTiming: false,
    // The process's own flags, such as --input-type, are not meant for these threads.
    execArgv: [],
  });
  // Piscina reports a thread that fails to start as an event. `destroy` fails the waiting tasks; the pool stays usable.
  return pool.on('error', () => void pool.destroy());
}
