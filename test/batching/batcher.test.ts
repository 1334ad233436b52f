import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runBatch } from '../../dist/batching/batch.js';
import { Batcher } from '../../dist/batching/batcher.js';
import { load, TorchError, tensor } from '../../dist/index.js';
import { expectError, modelPath } from '../helpers/index.js';
import { burst, collectWarnings, doubled, doubles, fakeTarget, items, row, times } from './support.js';

const rowsSeen = (target) => target.groups.map((group) => group.reduce((rows, [x]) => rows + x.shape[0], 0));

/** A batcher on a model that can be swapped. */
function setUp(options = {}, traits = {}) {
  const model = { run: doubled };
  const target = fakeTarget((x) => model.run(x), traits);
  return { model, target, batcher: new Batcher(target, options) };
}

describe('the queue', () => {
  test('runs a lone call at once, and those behind it together', async () => {
    const { target, batcher } = setUp();
    const calls = burst(batcher, 6);
    expect([rowsSeen(target), batcher.stats().queued]).toEqual([[1], 5]);
    expect(await items(calls)).toEqual(doubles(6));
    expect(batcher.stats()).toMatchObject({ requests: 6, checkCalls: 0, queued: 0, batchSizes: { 1: 1, 5: 1 } });
  });

  test('counts rows, not calls, and runs a larger request alone', async () => {
    const { target } = setUp();
    const requests = [3, 3, 9, 1].map((count) => [tensor(times(count, (i) => [i]))]);
    await runBatch(target, requests, { maxBatchSize: 4 });
    expect(rowsSeen(target)).toEqual([4, 3, 9]);
  });

  test('with maxDelayMs waits for more calls, but not once a batch is full', async () => {
    const { target, batcher } = setUp({ maxDelayMs: 50, maxBatchSize: 4 });
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const calls = burst(batcher, 5);
    await vi.advanceTimersByTimeAsync(49);
    expect(rowsSeen(target)).toEqual([4]);
    await vi.advanceTimersByTimeAsync(1);
    expect(await items(calls)).toEqual(doubles(5));
  });

  test('runs as many groups at once as the model allows', async () => {
    const { model, batcher } = setUp({ maxBatchSize: 4 }, { concurrency: 3 });
    let [running, most] = [0, 0];
    model.run = async (x) => {
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 5));
      running--;
      return doubled(x);
    };
    expect(await items(burst(batcher, 31))).toEqual(doubles(31));
    expect(most).toBe(3 * 4);
  });

  test('refuses an invalid request, and one too many, without queueing them', async () => {
    const { batcher } = setUp({ maxQueueSize: 2 });
    const calls = burst(batcher, 3);
    const [invalid, extra] = [batcher.call('text'), batcher.call(...row(1))];
    await expectError(invalid, { code: 'ERR_TORCH_ARGUMENT', path: 'x' });
    await expectError(extra, { code: 'ERR_TORCH_QUEUE_FULL' });
    expect(await items(calls)).toEqual(doubles(3));
    expect(batcher.stats().requests).toBe(3);
  });

  test('reads inputs when the call is made', async () => {
    const { batcher } = setUp();
    const x = tensor([[0]]);
    const calls = times(4, (i) => {
      x.data[0] = i + 1;
      return batcher.call(x);
    });
    x.dispose();
    expect(await items(calls)).toEqual(doubles(4));
  });

  test("withdraws aborted calls with the signal's reason", async () => {
    const { target, batcher } = setUp({ maxDelayMs: 60_000 });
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
    const { model, batcher } = setUp();
    model.run = (x) => new Promise((resolve) => setTimeout(resolve, 30, doubled(x)));
    const [first, second] = times(2, () => batcher.runWithin(row(1), undefined, 1));
    await expectError(second, { code: 'ERR_TORCH_QUEUE_FULL', message: ['timed out'] });
    expect((await first).item()).toBe(2);
  });

  test('drains on close, and then refuses calls', async () => {
    const { batcher } = setUp({ maxDelayMs: 60_000 });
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

  test('runs waiting calls first when the model turns out to have state', async () => {
    const { target, batcher } = setUp();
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

test.each([1, 2])(
  'a device that is lost at request %i is not asked again, and the queue is rejected',
  async (fatal) => {
    const { model, target, batcher } = setUp({ maxBatchSize: 4 });
    model.run = (x) => {
      if (x.item() === fatal) throw new TorchError('ERR_TORCH_DEVICE_LOST', 'Lost.');
      return doubled(x);
    };
    const outcomes = await Promise.allSettled(burst(batcher, 12));
    expect(outcomes.slice(1).map(({ reason }) => reason.code)).toEqual(times(11, () => 'ERR_TORCH_DEVICE_LOST'));
    expect(rowsSeen(target)).toEqual(fatal === 1 ? [1] : [1, 4]);
    await batcher.close();
    expect(target.retained).toBe(0);
  },
);

test('a method without a graph runs singly, with one warning that says how to join its calls', async () => {
  const warnings = collectWarnings();
  const { target, batcher } = setUp({}, { hasGraph: false });
  for (const _round of [1, 2]) expect(await items(burst(batcher, 4))).toEqual(doubles(4));
  expect(rowsSeen(target)).toEqual(times(8, () => 1));
  expect(warnings).toEqual([expect.stringContaining("verify: 'results'")]);
  expect(batcher.explain()).toContain("verify: 'results'");
});

test.each([{ verify: 'inside' }, { tolerance: 0 }, { maxPadding: -1 }])('%j is refused by name', (options) =>
  expectError(() => setUp(options), { code: 'ERR_TORCH_ARGUMENT', message: [`options.${Object.keys(options)[0]}`] }),
);
