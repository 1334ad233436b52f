import { onAbort } from '../../support/abort.js';

/** Whether the promise settles within the given time. */
export function endsWithin(work: Promise<unknown>, milliseconds: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, milliseconds, false);
    const end = () => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(end, end);
  });
}

/** Runs `work` with a signal that aborts when `outer` does, or with `late()` when the time is up. */
export async function withDeadline<T>(
  outer: AbortSignal,
  milliseconds: number,
  late: () => Error,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer.throwIfAborted();
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(late()), milliseconds);
  const stopListening = onAbort(outer, () => controller.abort(outer.reason));
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    stopListening();
  }
}

/** Counts work in progress, so that closing can wait for it. */
export class Pending {
  count = 0;
  #waiting: (() => void)[] = [];

  add(): void {
    this.count++;
  }

  remove(): void {
    if (--this.count === 0 && this.#waiting.length > 0) for (const resolve of this.#waiting.splice(0)) resolve();
  }

  async whenIdle(): Promise<void> {
    if (this.count > 0) await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }
}
