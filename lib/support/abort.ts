const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when the signal aborts, and returns the function that stops listening. Calls that share a signal
 * share one event listener, because Node warns of a leak beyond ten listeners and adds each in linear time.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const waiting = listeners.get(signal) ?? new Set();
  if (waiting.size === 0) {
    listeners.set(signal, waiting);
    signal.addEventListener('abort', notify);
  }
  waiting.add(listener);
  return () => {
    if (waiting.delete(listener) && waiting.size === 0) signal.removeEventListener('abort', notify);
  };
}

function notify(this: AbortSignal): void {
  const waiting = listeners.get(this) ?? [];
  listeners.delete(this);
  for (const listener of waiting) listener();
}

/** Stops waiting for work that takes no signal. The work itself goes on. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    if (signal.aborted) reject(signal.reason);
    work.then(resolve, reject).finally(stopListening);
  });
}
