// The library encodes on libuv's four threads, which files, DNS and zlib need too, and an encoding cannot be stopped.
// So long texts take turns on one of those threads, and a job that was cancelled starts no more of them.
import type { Backend } from './library.js';

/** Encoding this many characters takes about 10 ms. */
export const LONG_CHARACTERS = 2 ** 14;

let lastTurn: Promise<unknown> = Promise.resolve();

export function paced(backend: Backend, isCancelled: () => boolean): Backend {
  return {
    getVocab: (withAddedTokens) => backend.getVocab(withAddedTokens),
    idToToken: (id) => backend.idToToken(id),
    encode(text, pair, options) {
      const start = async () => {
        if (isCancelled()) throw new Error('It was cancelled.');
        return await backend.encode(text, pair, options);
      };
      if (text.length + (pair?.length ?? 0) < LONG_CHARACTERS) return start();
      const turn = lastTurn.then(start);
      lastTurn = turn.then(
        () => {},
        () => {},
      );
      return turn;
    },
  };
}
