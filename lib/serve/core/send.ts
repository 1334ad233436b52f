import type { Writable } from 'node:stream';

/** Large enough for writes to be cheap, and small enough for a slow client to show progress within `stallMs`. */
export const PIECE_BYTES = 2 ** 18;

/**
 * Writes a response in pieces, to see whether the client is still reading, and destroys the stream if the client reads
 * nothing for `stallMs`. Resolves when everything is written or the stream has closed.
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
    // Wait for 'drain' and not for a write callback, which middleware such as Express's compression drops.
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
