import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError, readAnswers, runNode } from '../helpers/index.js';
import {
  collectWarnings,
  expectLayersShared,
  expectSameAsAlone,
  open,
  row,
  sharedRuns,
  times,
  together,
} from './support.js';

const { noisy, ...answers } = readAnswers('batching/neighbours');

describe.each([true, false])('with optimize: %s', (optimize) => {
  test.each(Object.keys(answers))("%s gives each caller PyTorch's answer or error", async (name) => {
    const method = await open('neighbours', name, { optimize });
    const requests = answers[name].map(({ args }) => args);
    for (const isFirst of [true, false]) {
      const { outcomes, stats, explained } = await together(method, requests);
      for (const [index, { result, error }] of answers[name].entries()) {
        if (error) expect(outcomes[index].reason.message).toContain(error);
        else expectClose(outcomes[index].value, result);
      }
      expect(stats).toMatchObject({ batchSizes: { 3: 1 }, checkCalls: 0 });
      if (isFirst) expectLayersShared(explained);
      // Whatever is learnt from usual traffic must not be trusted for the next request.
      await method.batch(times(100, () => requests[0]));
    }
  });

  test("each seeded call of a group gets PyTorch's numbers for its seed", async () => {
    const batcher = (await open('neighbours', 'noisy', { optimize })).batcher({ maxDelayMs: 60_000 });
    const calls = noisy.map(({ args, seed }) => batcher.run(args, { seed }));
    const unseeded = times(2, () => batcher.run(noisy[0].args));
    await batcher.close();
    expectClose(
      await Promise.all(calls),
      noisy.map(({ result }) => result),
    );
    expect((await unseeded[0]).data).not.toEqual((await unseeded[1]).data);
    expect(batcher.stats().batchSizes).toEqual({ 6: 1 });
    expectLayersShared(batcher.explain());
    expect(batcher.explain()).toMatch(/aten::rand_like at \S+:\d+: it draws random numbers/);
  });
});

test('requests leave a loop one by one, and share its layer while they are in it', async () => {
  const requests = [3, 0, 5, 5, 1].map((turns, index) => [tensor([index, 1]), turns]);
  const { explained } = await expectSameAsAlone(await open('neighbours', 'repeated'), requests);
  expect(sharedRuns(explained)).toEqual([14, 14]);
});

test('a running request that is aborted leaves its group, and the rest go on', async () => {
  const method = await open('neighbours', 'repeated');
  const batcher = method.batcher({ maxDelayMs: 60_000, maxBatchSize: 3 });
  const controller = new AbortController();
  const x = tensor([0.5]);
  const endless = batcher.run([x, 2 ** 50], { signal: controller.signal });
  const others = [batcher.call(x, 4), batcher.call(x, 7)];
  await sleep(50);
  expect(batcher.stats().queued).toBe(0);
  controller.abort(new Error('no longer wanted'));
  await expect(endless).rejects.toThrow('no longer wanted');
  expectClose(await Promise.all(others), [method.callSync(x, 4), method.callSync(x, 7)]);
  expect(batcher.stats().batchSizes).toEqual({ 3: 1 });
});

// Under emulation this takes minutes, and the memory is the emulator's too.
test.skipIf(process.env.TEST_NODE)(
  'a group keeps to a bound in bytes, though its first requests were small',
  async () => {
    // Each request makes a value of 64 MiB, so those of the whole group would take 4 GiB.
    const { stdout } = await runNode(
      `
    const method = (await torch.load(modelPath('batching/neighbours'), { device: 'cpu' })).method('inflated');
    const requests = (size) => Array.from({ length: 64 }, (_, index) => [torch.tensor([index]), size]);
    const small = await method.batch(requests(1), { maxBatchSize: 64 });
    const before = process.resourceUsage().maxRSS;
    const large = await method.batch(requests(2 ** 23), { maxBatchSize: 64 });
    const elements = (results) => results.map((result) => result.toArray());
    console.log(JSON.stringify([elements(small), elements(large), (process.resourceUsage().maxRSS - before) / 1024]));`,
    );
    const [small, large, mebibytes] = JSON.parse(stdout);
    expectClose(large, small, { atol: 1e-4 });
    expect(mebibytes).toBeLessThan(1024);
  },
);

test('a batch size that tracing baked in is no obstacle', async () => {
  const warnings = collectWarnings();
  const stats = await expectSameAsAlone(await open('baked'), [...times(31, (i) => row(i, 1, 2)), row(1, 2)]);
  expect([stats.batchSizes, sharedRuns(stats.explained, 'Other operators')[0] > 0, warnings]).toEqual([
    { 32: 1 },
    true,
    [],
  ]);
});

test('a model that is loaded with grad runs its requests one by one, and says so', async () => {
  const warnings = collectWarnings();
  const method = await open('signatures', 'forward', { grad: true });
  const { explained } = await expectSameAsAlone(
    method,
    times(3, (i) => row(i, 1, 2)),
  );
  expect(explained).toMatch(/one by one, because it .*grad/);
  expect(warnings).toEqual([expect.stringContaining('grad')]);
});

test('each caller of a group chooses its own outputs', async () => {
  const method = await open('adjustable');
  const choices = [['result.scaled'], ['result.mapped'], ['result.*'], undefined, []];
  const batcher = method.batcher({ maxDelayMs: 60_000 });
  const calls = choices.map((outputs, index) => batcher.run(row(index, 1), { outputs, keepOnDevice: true }));
  const missing = expectError(batcher.run(row(9, 9), { outputs: ['result.other'] }), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['there is no result.other'],
  });
  await batcher.close();
  await missing;
  for (const [index, outputs] of choices.entries()) {
    expectClose(await calls[index], await method.run(row(index, 1), { outputs }));
  }
  expect(batcher.stats().batchSizes).toEqual({ 6: 1 });
});

test('explainBatching names the shared layers, and what ran apart and why', async () => {
  const method = await open('hidden', 'masked_label');
  const text = await method.explainBatching([[[[1n, 2n]]], [[[3n, 4n, 5n]]]]);
  expect(text).toMatch(/Layers: 2 of 2 runs were shared.\n {2}linear at \S+:\d+\n/);
  expect(text).toMatch(/Ran apart:[\s\S]*aten::sum at \S+:\d+.*: the requests' shapes or plain arguments differ/);
  expect(method.batcher().explain()).toBe(text);
});
