import type { Writable } from 'node:stream';

/** Large enough that a piece costs little, and small enough that a slow client is seen to make progress. */
export const PIECE_BYTES = 2 ** 18;

/**
 * Writes an answer piece by piece, which shows whether the client is still reading. It destroys the stream of one that
 * takes nothing for `stallMs`. Resolves when all is written, or when the stream has closed.
 */
export function sendInPieces(
  stream: Writable,
  bytes: Uint8Array,
  stallMs: number,
  write = stream.write,
): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => stream.destroy(), stallMs);
    const finish = () => {
      clearTimeout(timer);
      stream.off('close', finish);
      resolve();
    };
    const sendFrom = (start: number) => {
      if (start >= bytes.length || stream.destroyed || stream.writableEnded) return finish();
      timer.refresh();
      const end = start + PIECE_BYTES;
      write.call(stream, bytes.subarray(start, end), 'binary', (error) => sendFrom(error ? bytes.length : end));
    };
    stream.on('close', finish);
    sendFrom(0);
  });
}
