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
  write = (piece: Uint8Array): boolean => stream.write(piece),
): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => stream.destroy(), stallMs);
    let sent = 0;
    const finish = () => {
      clearTimeout(timer);
      stream.off('close', finish).off('drain', sendMore);
      resolve();
    };
    // It waits for 'drain', since middleware that wraps `write`, as Express's compression does, drops its callback.
    const sendMore = () => {
      timer.refresh();
      while (sent < bytes.length && !stream.destroyed && !stream.writableEnded) {
        const piece = bytes.subarray(sent, sent + PIECE_BYTES);
        sent += piece.length;
        if (!write(piece)) return;
      }
      finish();
    };
    stream.on('close', finish);
    stream.on('drain', sendMore);
    sendMore();
  });
}
