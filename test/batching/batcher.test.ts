import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runBatch } from '../../dist/batching/batch.js';
import { Batcher } from '../../dist/batching/batcher.js';
import { load, TorchError, tensor } from '../../dist/index.js';
import { expectError, modelPath } from '../support/index.js';
import { collectWarnings, doubled, fakeTarget, row, times } from './support.js';

const rowsSeen = (target) => target.calls.map(([x]) => x.shape[0]);
const items = async (calls) => (await Promise.all(calls)).map((result) => result.data[0]);
const burst = (batcher, count) => times(count, (i) => batcher.call(...row(i + 1)));
const doubles = (count) => times(count, (i) => 2 * (i + 1));

/** A batcher whose plan is already verified, on a model that can be swapped. */
async function verified(options = {}, traits = {}) {
  const model = { run: doubled };
  const target = fakeTarget((x) => model.run(x), traits);
  await runBatch(target, [[tensor([[1], [2]])], ...times(62, (i) => row(i))], { maxBatchSize: 64 });
  target.calls.length = 0;
  return { model, target, batcher: new Batcher(target, options) };
}

/** Makes each run of a target take a millisecond by a clock of the test's own. */
function fakeClock() {
  let now = 0;
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => spy.mockRestore());
  return (model) =>
    (...args) => {
      now++;
      return model(...args);
    };
}

describe('the queue', () => {
  test('runs a lone call at once and unchecked, and those behind it together', async () => {
    const { target, batcher } = await verified();
    const calls = burst(batcher, 6);
    expect([rowsSeen(target), batcher.stats().queued]).toEqual([[1], 5]);
    expect(await items(calls)).toEqual(doubles(6));
    expect(batcher.stats()).toMatchObject({ requests: 6, checkCalls: 0, queued: 0, batchSizes: { 1: 1, 5: 1 } });
  });

  test('counts rows, not calls, and runs a larger request alone', async () => {
    const { target } = await verified();
    const requests = [3, 3, 9, 1].map((count) => [tensor(times(count, (i) => [i]))]);
    await runBatch(target, requests, { maxBatchSize: 4 });
    expect(rowsSeen(target)).toEqual([4, 3, 9]);
  });

  test("keeps to a compiled model's largest batch", async () => {
    const { target, batcher } = await verified({}, { maxRows: 4 });
    await Promise.all(burst(batcher, 9));
    expect(rowsSeen(target)).toEqual([1, 4, 4]);
  });

  test('with maxDelayMs waits for company, but not once a batch is full', async () => {
    const { target, batcher } = await verified({ maxDelayMs: 50, maxBatchSize: 4 });
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const calls = burst(batcher, 5);
    await vi.advanceTimersByTimeAsync(49);
    expect(rowsSeen(target)).toEqual([4]);
    await vi.advanceTimersByTimeAsync(1);
    expect(await items(calls)).toEqual(doubles(5));
  });

  test('lets no group starve another', async () => {
    const { target, batcher } = await verified({ maxBatchSize: 4 });
    const calls = [...burst(batcher, 3), batcher.call(...row(1, 2)), ...burst(batcher, 40)];
    await Promise.all(calls);
    expect(target.calls.findIndex(([x]) => x.shape[1] === 2)).toBe(2);
  });

  test('runs as many batches at once as the model allows', async () => {
    const { model, batcher } = await verified({ maxBatchSize: 4 }, { concurrency: 3 });
    let [running, most] = [0, 0];
    model.run = async (x) => {
      if (x.shape[0] > 1) most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 5));
      if (x.shape[0] > 1) running--;
      return doubled(x);
    };
    expect(await items(burst(batcher, 31))).toEqual(doubles(31));
    expect(most).toBe(3);
  });

  test('refuses an invalid request, and one too many, without queueing them', async () => {
    const { batcher } = await verified({ maxQueueSize: 2 });
    const calls = burst(batcher, 3);
    const [invalid, extra] = [batcher.call('text'), batcher.call(...row(1))];
    await expectError(invalid, { code: 'ERR_TORCH_ARGUMENT', path: 'x' });
    await expectError(extra, { code: 'ERR_TORCH_QUEUE_FULL' });
    expect(await items(calls)).toEqual(doubles(3));
    expect(batcher.stats().requests).toBe(3);
  });

  test('reads inputs when the call is made', async () => {
    const { batcher } = await verified();
    const x = tensor([[0]]);
    const calls = times(4, (i) => {
      x.data[0] = i + 1;
      return batcher.call(x);
    });
    x.dispose();
    expect(await items(calls)).toEqual(doubles(4));
  });

  test("withdraws aborted calls with the signal's reason", async () => {
    const { target, batcher } = await verified({ maxDelayMs: 60_000 });
    const controller = new AbortController();
    const { signal } = controller;
    const kept = burst(batcher, 2);
    const aborted = times(20, () => batcher.run(row(9), { signal }));
    controller.abort('enough');
    aborted.push(batcher.run(row(9), { signal }));
    expect(batcher.stats().queued).toBe(2);
    expect((await Promise.allSettled(aborted)).map(({ reason }) => reason)).toEqual(times(21, () => 'enough'));
    await batcher.close();
    expect([await items(kept), rowsSeen(target), target.retained]).toEqual([doubles(2), [2], 0]);
  });

  test('times out a call that waits, and not one that runs', async () => {
    const { model, batcher } = await verified();
    model.run = (x) => new Promise((resolve) => setTimeout(resolve, 30, doubled(x)));
    const [first, second] = times(2, () => batcher.runWithin(row(1), undefined, 1));
    await expectError(second, { code: 'ERR_TORCH_QUEUE_FULL', message: ['timed out'] });
    expect((await first).item()).toBe(2);
  });

  test('drains on close, and then refuses calls', async () => {
    const { batcher } = await verified({ maxDelayMs: 60_000 });
    const answered = [];
    for (const call of burst(batcher, 3)) call.then((result) => answered.push(result.item()));
    await batcher[Symbol.asyncDispose]();
    expect(answered).toEqual(doubles(3));
    await expectError(batcher.call(...row(1)), { code: 'ERR_TORCH_DISPOSED' });
    await batcher.close();
  });

  test("holds off the model's disposal", async () => {
    const model = await load(modelPath('batching/signatures'));
    const batcher = model.batcher({ maxDelayMs: 20 });
    const calls = times(5, (i) => batcher.call(...row(i, 1, 2)));
    await model.dispose();
    expect(batcher.stats()).toMatchObject({ queued: 0, modelCalls: 1 });
    expect((await Promise.all(calls)).map(({ shape }) => shape)).toEqual(times(5, () => [1, 2]));
    await expectError(batcher.call(...row(1, 2, 3)), { code: 'ERR_TORCH_DISPOSED' });
  });

  test('hands over waiting calls first when the model turns out to have state', async () => {
    const { target, batcher } = await verified();
    const calls = burst(batcher, 3);
    target.stateful = true;
    await Promise.all([...calls, batcher.call(...row(4))]);
    expect(target.calls.map(([x]) => x.item())).toEqual([1, 2, 3, 4]);
  });

  test.each([{ maxBatchSize: 0 }, { maxDelayMs: -1 }, { maxQueueSize: 1.5 }, { stack: 1 }, { maxbatch: 2 }, null])(
    'refuses the options %j',
    (options) => expectError(() => new Batcher(fakeTarget(doubled), options), { code: 'ERR_TORCH_ARGUMENT' }),
  );
});

test('batch checks every request before it runs any', async () => {
  const target = fakeTarget(doubled);
  expect(await runBatch(target, [], undefined)).toEqual([]);
  await expectError(runBatch(target, 'x', undefined), { code: 'ERR_TORCH_ARGUMENT' });
  const error = await expectError(runBatch(target, [row(1), ['x']], undefined), { code: 'ERR_TORCH_ARGUMENT' });
  expect([error.index, target.calls]).toEqual([1, []]);
});

describe('a device', () => {
  test.each([2, 8])('that is out of memory beyond %i rows gets smaller batches', async (most) => {
    const warnings = collectWarnings();
    const target = fakeTarget((x) => {
      if (x.shape[0] > most) throw new TorchError('ERR_TORCH_OUT_OF_MEMORY', 'Out of memory.');
      return doubled(x);
    });
    const batcher = new Batcher(target, {});
    expect(await items(burst(batcher, 33))).toEqual(doubles(33));
    target.calls.length = 0;
    expect(await items(burst(batcher, 33))).toEqual(doubles(33));
    expect([Math.max(...rowsSeen(target)), warnings]).toEqual([most, []]);
  });

  test.each([1, 4])('that is lost in a call of %i rows is not asked again, and the queue is rejected', async (rows) => {
    const { model, target, batcher } = await verified({ maxBatchSize: 4 });
    model.run = (x) => {
      if (x.shape[0] === rows) throw new TorchError('ERR_TORCH_DEVICE_LOST', 'Lost.');
      return doubled(x);
    };
    const outcomes = await Promise.allSettled(burst(batcher, 12));
    expect(outcomes.slice(1).map(({ reason }) => reason.code)).toEqual(times(11, () => 'ERR_TORCH_DEVICE_LOST'));
    expect(rowsSeen(target)).toEqual(rows === 1 ? [1] : [1, 4]);
    await batcher.close();
    expect(target.retained).toBe(0);
  });
});

describe('verification', () => {
  const pairs = (count) => times(count, (i) => row(i + 1));

  test('takes NaN for NaN, and allows half precision its rounding', async () => {
    const noisy = (x) => tensor(times(x.shape[0], (i) => [Number.NaN, x.data[i] * (1 + 0.002 * (x.shape[0] % 2))]));
    const warnings = collectWarnings();
    const half = fakeTarget(noisy, { dtype: 'float16' });
    await runBatch(half, pairs(8), undefined);
    expect([rowsSeen(half).at(-1), warnings]).toEqual([8, []]);
    await runBatch(fakeTarget(noisy), pairs(8), undefined);
    expect(warnings).toHaveLength(1);
  });

  test('gives a plan that met a near tie another chance', async () => {
    const warnings = collectWarnings();
    const label = (x) => tensor([...x.data].map((value) => BigInt(value === 1 ? x.shape[0] > 1 : value > 4)));
    const target = fakeTarget(label);
    expect(await items(await runBatch(target, pairs(8), undefined))).toEqual([0n, 0n, 0n, 0n, 1n, 1n, 1n, 1n]);
    expect([rowsSeen(target).at(-1), warnings]).toEqual([6, []]);
  });

  test('compares an answer from a batch that is larger than any before', async () => {
    collectWarnings();
    const target = fakeTarget((x) => (x.shape[0] > 8 ? x : doubled(x)));
    await runBatch(target, pairs(4), undefined);
    expect(await items(await runBatch(target, pairs(16), undefined))).toEqual(doubles(16));
  });

  test('does not let a batch answer a request that the model refuses alone', async () => {
    collectWarnings();
    const target = fakeTarget((x) => {
      if (Math.max(...x.data) < 1) throw new TorchError('ERR_TORCH_EXECUTION', 'Too dark.');
      return doubled(x);
    });
    await runBatch(target, pairs(4), undefined);
    await expectError(runBatch(target, [row(1), row(0), row(2)], undefined), { code: 'ERR_TORCH_EXECUTION' });
  });

  test('is repeated now and then, and catches a model that has begun to mix', async () => {
    const warnings = collectWarnings();
    let mixes = false;
    const target = fakeTarget(fakeClock()((x) => (mixes ? tensor(x.data.toReversed(), x.shape) : x)));
    await runBatch(target, pairs(2), undefined);
    mixes = true;
    const results = await runBatch(target, pairs(1000), { maxBatchSize: 2 });
    expect(warnings).toHaveLength(1);
    expect(await items(results.slice(-2))).toEqual([999, 1000]);
  });

  test.each([
    ['steady', () => 0],
    ['ever new', (round) => round],
  ])('keeps to a twentieth of the time under %s scalars', async (_traffic, scalar) => {
    const parameters = [
      { name: 'x', type: { kind: 'tensor' } },
      { name: 'k', type: { kind: 'int' } },
    ];
    const batcher = new Batcher(fakeTarget(fakeClock()(doubled), { parameters }), {});
    const rounds = async (from, to) => {
      for (let round = from; round < to; round++)
        await Promise.all(times(3, (i) => batcher.call(...row(i), scalar(round))));
      return batcher.stats();
    };
    const early = await rounds(0, 20);
    const late = await rounds(20, 1500);
    expect(late.checkMs).toBeGreaterThan(early.checkMs);
    expect((late.checkMs - early.checkMs) / late.runMs).toBeLessThan(0.05);
  });
});

test('a list whose positions are treated unequally is merged by position, though it grows like items', async () => {
  const type = { kind: 'list', element: { kind: 'tensor' } };
  const target = fakeTarget(({ items: maps }) => maps.map((x, index) => (index % 3 === 1 ? doubled(x) : x)), {
    parameters: [{ name: 'maps', type }],
    returns: type,
  });
  const batcher = new Batcher(target, { maxDelayMs: 60_000, maxBatchSize: 6 });
  const results = await Promise.all([1, 2, 3].map((n) => batcher.call([...row(n), ...row(n)])));
  expect(results.map((maps) => maps.map((x) => x.item()).join())).toEqual(['1,2', '2,4', '3,6']);
  expect(batcher.stats().modelCalls).toBe(1);
});

test('the time taken to widen a method does not use up maxDelayMs', async () => {
  const type = { kind: 'tuple', elements: [{ kind: 'tensor' }] };
  const widen = fakeClock()(() => undefined);
  const target = fakeTarget(({ items: [x] }) => x, { parameters: [{ name: 'x', type }], widen });
  const batcher = new Batcher(target, { maxDelayMs: 0.5 });
  const calls = [batcher.call(row(1)), batcher.call(row(2))];
  expect(batcher.stats().queued).toBe(2);
  await batcher.close();
  expect(await items(calls)).toEqual([1, 2]);
});
