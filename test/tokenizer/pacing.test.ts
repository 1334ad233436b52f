import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { encodeAll } from '../../dist/tokenizer/encode.js';
import { LONG_CHARACTERS, paced } from '../../dist/tokenizer/pacing.js';

test('long texts reach the library one at a time and by turns, short ones pass them, and a cancelled job starts no more', async () => {
  const [started, running] = [[], []];
  const encoding = { getLength: () => 1, getIds: () => [1], getTypeIds: () => [0] };
  const library = {
    encode: (text) =>
      new Promise((resolve) => {
        started.push(text.trim());
        running.push(() => resolve(encoding));
      }),
  };
  const long = (name) => name.padEnd(LONG_CHARACTERS);
  const job = (texts, isCancelled = () => false) => encodeAll(paced(library, isCancelled), texts, { maxLength: 9 });
  const jobs = [job(['a1', 'a2', 'a3'].map(long), () => started.includes('a2')), job([long('b1')]), job(['short'])];
  await nextTurn();
  expect(started).toEqual(['short', 'a1']);
  while (running.length > 0) {
    running.shift()();
    await nextTurn();
  }
  expect(started).toEqual(['short', 'a1', 'b1', 'a2']);
  expect((await Promise.all(jobs))[0].at(-1)).toBe('It was cancelled.');
});
