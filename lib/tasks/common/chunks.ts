import { onAbort } from '../../support/abort.js';

const CHUNK_ITEMS = 16;
/** While the model works on one chunk, the next is prepared. */
const CHUNKS_AT_ONCE = 2;

/**
 * Works through a list of any length in chunks, so that memory does not grow with it and other callers get their turns.
 * `work` gives a result for each index. Its signal aborts when the caller's does, or when another chunk has failed.
 */
export async function inChunks<Result>(
  count: number,
  signal: AbortSignal | undefined,
  work: (indices: number[], signal: AbortSignal | undefined) => Promise<Result[]>,
): Promise<Result[]> {
  signal?.throwIfAborted();
  const indicesFrom = (start: number) =>
    Array.from({ length: Math.min(CHUNK_ITEMS, count - start) }, (_, index) => start + index);
  if (count <= 1) return count === 0 ? [] : await work([0], signal);

  const ending = new AbortController();
  const stopListening = signal && onAbort(signal, () => ending.abort(signal.reason));
  const chunks: Result[][] = [];
  let taken = 0;
  async function workThrough(): Promise<void> {
    while (taken * CHUNK_ITEMS < count) {
      ending.signal.throwIfAborted();
      const chunk = taken++;
      chunks[chunk] = await work(indicesFrom(chunk * CHUNK_ITEMS), ending.signal);
    }
  }
  try {
    await Promise.all(Array.from({ length: CHUNKS_AT_ONCE }, workThrough));
    return chunks.flat() as Result[];
  } finally {
    ending.abort();
    stopListening?.();
  }
}
