import { expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectLayersShared, together } from '../batching/support.js';
import { expectClose, expectError, readAnswers } from '../helpers/index.js';
import { answers, computing, counting, device, loadOnDevice, rounding, rowsOf } from './device.js';

const rows = rowsOf(answers.mlp.args[0]);
const expected = rowsOf(answers.mlp.result);
const toDevice = (values) => Promise.all(values.map((value) => value.to({ device })));
const asRequests = (values) => values.map((value) => [value]);

computing.each([true, false])('small inputs are moved once per leaf, with verify: %s', async (verify) => {
  const model = await loadOnDevice('tools');
  const requests = rows.map((_, index) => [{ a: tensor([index]), b: tensor([[index, 1]]) }]);
  const sums = await counting({ uploads: 2, downloads: 2 }, () => model.batch(requests, { verify }));
  expectClose(
    sums,
    rows.map((_, index) => ({ a: tensor([2 * index]), b: tensor([[2 * index, 2]]) })),
  );
});

computing.each([true, false])('device tensors stay on the device, with verify: %s', async (verify) => {
  const model = await loadOnDevice('mlp');
  const requests = asRequests(await toDevice(rows));
  const results = await counting({ uploads: 0, downloads: 1 }, () => model.batch(requests, { verify }));
  expectClose(results, expected, rounding);
});

computing.each([
  ['host', async () => rows],
  ['device', () => toDevice(rows)],
])('a batcher shares the layers for %s tensors', async (_, inputs) => {
  const batcher = (await loadOnDevice('mlp')).batcher({ maxDelayMs: 20 });
  expectClose(await Promise.all((await inputs()).map((row) => batcher.call(row))), expected, rounding);
  expect(batcher.stats().batchSizes).toEqual({ 8: 1 });
  expectLayersShared(batcher.explain());
});

computing('a batcher leaves results on the device, merged or not', async () => {
  const batcher = (await loadOnDevice('mlp')).batcher();
  const results = await Promise.all(rows.map((row) => batcher.run([row], { keepOnDevice: true })));
  expect(results.map((result) => result.device)).toEqual(rows.map(() => device));
  expectClose(await Promise.all(results.map((result) => result.to({ device: 'cpu' }))), expected, rounding);
  expect(batcher.stats().batchSizes).toEqual({ 1: 1, 7: 1 });
});

computing('host and device tensors may be mixed, and cast', async () => {
  const model = await loadOnDevice('mlp', { dtype: 'float16' });
  const mixed = [...rows.slice(0, 4), ...(await toDevice(rows.slice(4)))];
  expectClose(await model.batch(asRequests(mixed)), expected, { atol: 2 ** -9 });
});

computing('device samples are stacked and padded', async () => {
  const rowSums = (await loadOnDevice('tools')).method('row_sums');
  const samples = await toDevice([tensor([1, 2, 3]), tensor([4, 5]), tensor([6, 7, 8])]);
  const options = { stack: true, verify: false, rules: { x: { pad: 100, padSide: 'left' } } };
  const sums = await counting({ uploads: 0, downloads: 1 }, () => rowSums.batch(asRequests(samples), options));
  // The padding is counted on purpose, to show that it was there.
  expect(sums.map((sum) => sum.item())).toEqual([6, 109, 21]);
});

computing('a call that runs out of memory fails, and the next one works', async () => {
  const greedy = (await loadOnDevice('mlp')).method('greedy');
  await expectError(greedy.call(...answers.mlp.args), { code: 'ERR_TORCH_OUT_OF_MEMORY', message: ['smaller'] });
  expectClose(await greedy.call(rows[0]), expected[0], rounding);
});

computing.each(['results', false])(
  'the batcher halves a joined call that runs out of memory, with verify: %s',
  async (verify) => {
    const batcher = (await loadOnDevice('mlp')).method('greedy').batcher({ maxDelayMs: 20, verify });
    for (let round = 0; round < 2; round++) {
      expectClose(await Promise.all(rows.map((row) => batcher.call(row))), expected, rounding);
    }
    expect(batcher.stats().batchSizes[4]).toBe(4);
  },
);

computing('a request that the model refuses fails alone, and the device lives', async () => {
  const batcher = (await loadOnDevice('tools')).method('positive').batcher({ maxDelayMs: 20 });
  const outcomes = await Promise.allSettled([1, 2, -3, 4].map((value) => batcher.call([value])));
  expect(outcomes.map(({ value, reason }) => value?.item() ?? reason.code)).toEqual([1, 2, 'ERR_TORCH_EXECUTION', 4]);
});

const signatures = readAnswers('batching/signatures');

computing.each(['ragged', 'bags'])("%s shares its bags on the device, with PyTorch's answers", async (name) => {
  const method = (await loadOnDevice('batching/signatures')).method(name);
  for (const cases of [signatures[name], Array(3).fill(signatures[name][1])]) {
    const { results, explained } = await together(
      method,
      cases.map(({ args }) => args),
    );
    expectClose(
      results,
      cases.map(({ result }) => result),
      rounding,
    );
    expectLayersShared(explained);
  }
});

test('an id beyond its table is refused on the host, for its own caller alone', async () => {
  const model = await loadOnDevice('lookup');
  for (const first of [
    [1n, 2n],
    [1n, 2n, 3n],
  ]) {
    const { outcomes } = await together(model, [[first], [[1n, 50n]], [[3n, 0n]]]);
    expect(outcomes.map(({ reason }) => reason?.message)).toEqual([
      undefined,
      expect.stringContaining('50'),
      undefined,
    ]);
  }
});
