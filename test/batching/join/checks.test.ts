// How joined calls are checked and cut, on models that are plain functions.
import { describe, expect, test } from 'vitest';
import { runBatch } from '../../../dist/batching/batch.js';
import { Batcher } from '../../../dist/batching/batcher.js';
import { TorchError, tensor } from '../../../dist/index.js';
import { burst, collectWarnings, doubled, doubles, fakeTarget, items, row, times } from '../support.js';

const JOIN = { verify: 'results' };
const rowsSeen = (target) => target.calls.map(([x]) => x.shape[0]);

test("joined calls keep to a compiled model's largest batch", async () => {
  const target = fakeTarget(doubled, { hasGraph: false, maxRows: 4 });
  expect(await items(burst(new Batcher(target, { verify: false }), 9))).toEqual(doubles(9));
  expect(rowsSeen(target)).toEqual([1, 4, 4]);
});

test.each([2, 8])('a device that is out of memory beyond %i rows gets smaller batches', async (most) => {
  const warnings = collectWarnings();
  const target = fakeTarget((x) => {
    if (x.shape[0] > most) throw new TorchError('ERR_TORCH_OUT_OF_MEMORY', 'Out of memory.');
    return doubled(x);
  });
  const batcher = new Batcher(target, JOIN);
  expect(await items(burst(batcher, 33))).toEqual(doubles(33));
  target.calls.length = 0;
  expect(await items(burst(batcher, 33))).toEqual(doubles(33));
  expect([Math.max(...rowsSeen(target)), warnings]).toEqual([most, []]);
});

describe('verification', () => {
  const pairs = (count) => times(count, (i) => row(i + 1));

  test('takes NaN for NaN, and allows half precision its rounding', async () => {
    const noisy = (x) => tensor(times(x.shape[0], (i) => [Number.NaN, x.data[i] * (1 + 0.002 * (x.shape[0] % 2))]));
    const warnings = collectWarnings();
    const half = fakeTarget(noisy, { dtype: 'float16' });
    await runBatch(half, pairs(8), JOIN);
    expect([rowsSeen(half).at(-1), warnings]).toEqual([8, []]);
    const full = fakeTarget(noisy);
    await runBatch(full, pairs(8), JOIN);
    expect(rowsSeen(full)).toEqual([1, 1, 2]);
  });

  test('gives a plan that met a near tie another chance', async () => {
    const warnings = collectWarnings();
    const label = (x) => tensor([...x.data].map((value) => BigInt(value === 1 ? x.shape[0] > 1 : value > 4)));
    const target = fakeTarget(label);
    expect(await items(await runBatch(target, pairs(8), JOIN))).toEqual([0n, 0n, 0n, 0n, 1n, 1n, 1n, 1n]);
    await runBatch(target, pairs(8).slice(1), JOIN);
    expect([rowsSeen(target).at(-1), warnings]).toEqual([7, []]);
  });

  test('is repeated now and then, and catches a model that has begun to mix', async () => {
    const warnings = collectWarnings();
    let mixes = false;
    const target = fakeTarget((x) => (mixes ? tensor(x.data.toReversed(), x.shape) : x));
    await runBatch(target, pairs(2), JOIN);
    mixes = true;
    const results = await runBatch(target, pairs(1000), { ...JOIN, maxBatchSize: 2 });
    expect(warnings).toHaveLength(1);
    expect(await items(results.slice(-2))).toEqual([999, 1000]);
  });
});

test('a list whose positions are treated unequally is merged by position, though it grows like items', async () => {
  const type = { kind: 'list', element: { kind: 'tensor' } };
  const target = fakeTarget(({ items: maps }) => maps.map((x, index) => (index % 3 === 1 ? doubled(x) : x)), {
    parameters: [{ name: 'maps', type }],
    returns: type,
  });
  const batcher = new Batcher(target, { ...JOIN, maxDelayMs: 60_000 });
  const calls = Promise.all([1, 2, 3].map((n) => batcher.call([...row(n), ...row(n)])));
  await batcher.close();
  const results = await calls;
  expect(results.map((maps) => maps.map((x) => x.item()).join())).toEqual(['1,2', '2,4', '3,6']);
  expect(batcher.stats().modelCalls).toBe(1);
});
