import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Batcher } from '../../dist/batching/batcher.js';
import { doubled, fakeTarget, row, times } from './support.js';

test('explain says when joined calls are kept small', async () => {
  const target = fakeTarget((x) => {
    if (x.shape[0] > 4) throw new Error('too many rows');
    return doubled(x);
  });
  const batcher = new Batcher(target, { maxDelayMs: 60_000, verify: 'results' });
  const calls = times(8, (index) => batcher.run(row(index)));
  await Promise.all([batcher.close(), ...calls]);
  expect(batcher.explain()).toContain('calls are kept to 4 rows, since a larger one failed: too many rows');
});

test('calls that wait for state do not count that time as running', async () => {
  let last = Promise.resolve();
  const run = () => {
    last = last.then(() => sleep(2));
    return last;
  };
  const batcher = new Batcher(fakeTarget(doubled, { stateful: true, run }), {});
  const start = performance.now();
  await Promise.all(times(10, (index) => batcher.run(row(index))));
  expect(batcher.stats().runMs).toBeLessThanOrEqual(performance.now() - start);
});

test('callers that come straight back stay together', async () => {
  const batcher = new Batcher(fakeTarget(doubled), {});
  for (let round = 0; round < 5; round++) await Promise.all(times(8, (index) => batcher.call(...row(index))));
  expect(batcher.stats().batchSizes).toEqual({ 1: 1, 7: 1, 8: 4 });
});
