import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError } from '../helpers/index.js';
import { collectWarnings, expectSameAsAlone, open, row, times, together } from './support.js';

const bright = times(4, (i) => row(255, i, 7));

describe('a model that mixes its rows', () => {
  const bytes = times(4, (i) => [tensor(Uint8Array.of(255, i), [1, 2])]);
  const ownRow = times(3, () => [tensor([[1, 2]]), tensor([0n])]);

  test.each([
    ['positives', 'as many in each request', times(4, (i) => row(i + 1, -1))],
    ['total', 'different requests', times(4, (i) => row(i, 1))],
    ['total', 'zeros', times(4, () => row(0, 0))],
    ['centred', 'identical requests', times(4, () => row(1, 2))],
    ['centred', 'tiny values', times(4, (i) => row(i * 1e-12, 1e-12))],
    ['normalised', 'bright images', bright],
    ['normalised', 'bright images of bytes', bytes],
    ['rescaled', 'bright images', bright],
    ['rescaled', 'dark images', times(4, (i) => row(0.5, i / 10))],
    ['large', 'small values', times(4, (i) => row(i, 1))],
    ['large', 'large values', times(4, (i) => row(i, 9))],
    ['gathered', 'identical requests', ownRow],
  ])('%s answers each caller alone on %s', async (name, _traffic, requests) => {
    const warnings = collectWarnings();
    const stats = await expectSameAsAlone(await open('traps', name), requests);
    expect({ ...stats, warnings }).toMatchObject({ modelCalls: 1, checkCalls: 0, warnings: [] });
  });

  test('answers empty tensors beside others', async () => {
    await expectSameAsAlone(await open('traps', 'centred'), [
      row(),
      row(1, 2),
      row(),
      [tensor([], [0, 2])],
      row(3, 5),
      [tensor([], [0, 2])],
    ]);
  });

  test('only under a flag takes both branches in one group', async () => {
    const requests = times(8, (i) => [
      tensor([
        [i, 1],
        [2, 3],
      ]),
      i % 3 === 0,
    ]);
    expect((await expectSameAsAlone(await open('traps', 'flagged'), requests)).modelCalls).toBe(1);
  });

  test('by dynamic quantisation gives a small row its own scale beside a large one', async () => {
    const small = row(0.01, 0.02, 0.005, 0.01);
    await expectSameAsAlone(await open('quantised'), [small, row(1000, 900, 0, 3), small], {}, 0);
  });
});

test.each(['mean', 'peak', 'pooled'])('%s takes different widths in one group', async (name) => {
  const stats = await expectSameAsAlone(await open('traps', name), [
    row(-1, -2),
    row(1, 2, 3),
    row(3, 4),
    row(4, 5, 6),
  ]);
  expect(stats.batchSizes).toEqual({ 4: 1 });
});

test.each([0, 3, 7])('request %i of eight trips an assert and fails alone', async (unlucky) => {
  const warnings = collectWarnings();
  const method = await open('traps', 'picky');
  const requests = times(8, (i) => row(i === unlucky ? 13 : i));
  for (const verify of [true, 'results', false]) {
    const { outcomes, results } = await together(method, requests, { verify });
    expect(outcomes[unlucky].reason).toMatchObject({
      code: 'ERR_TORCH_EXECUTION',
      message: expect.stringMatching(/unlucky/),
    });
    expect(outcomes[unlucky].reason.stack).toContain('support.ts');
    expect(results.map((result) => result?.item())).toEqual(times(8, (i) => (i === unlucky ? undefined : i + 1)));
  }
  const error = await expectError(method.batch([...requests, row(13)]), { code: 'ERR_TORCH_EXECUTION' });
  expect(error.index).toBe(unlucky);
  expect((await expectSameAsAlone(method, requests.toSpliced(unlucky, 1))).modelCalls).toBe(1);
  expect(warnings).toEqual([]);
});

test('a scalar that turns true for one caller reaches no other', async () => {
  const method = await open('traps', 'seven');
  const usual = times(4, (i) => row(i));
  expect((await expectSameAsAlone(method, usual)).modelCalls).toBe(1);
  const { results } = await together(method, [row(1), row(7), row(2)]);
  expect(results.map(([, seven]) => seven.item())).toEqual([false, true, false]);
  expect((await expectSameAsAlone(method, usual)).modelCalls).toBe(1);
});

test("an MLP's top 100 ids batch", async () => {
  const method = await open('traps', 'ranking');
  const requests = times(512, (i) => row(...times(16, (j) => Math.sin(i * 16 + j * j))));
  const { results, stats } = await together(method, requests);
  expect(stats.modelCalls).toBe(16);
  const same = requests.filter((request, i) => String(method.callSync(...request).data) === String(results[i].data));
  expect(same.length).toBeGreaterThan(500);
});

test.each([true, 'results'])(
  "a model that iterates over its dict sees each caller's key order, with verify: %s",
  async (verify) => {
    const request = (keys, i) => [Object.fromEntries([...keys].map((key) => [key, [[i + key.charCodeAt(0)]]]))];
    await expectSameAsAlone(
      await open('traps', 'in_order'),
      times(6, (i) => request(i % 2 ? 'abc' : 'bac', i)),
      { verify },
    );
  },
);

test.each(['counter', 'accumulator'])('the %s sees every call once, in the order made', async (name) => {
  const method = await open(name);
  const batcher = method.batcher({ maxDelayMs: 50 });
  const [x] = row(0);
  expect(await method.explainBatching([[x], [x]])).toContain('has state');
  const calls = [batcher.call(x), batcher.call(x), method.call(x), method.batch([[x], [x]]), batcher.call(x)];
  expectClose(
    (await Promise.all(calls)).flat(),
    times(6, (i) => tensor([[i + 1]])),
  );
  expect(batcher.stats()).toMatchObject({ requests: 3, modelCalls: 3, checkCalls: 0 });
});

test('a failure after many good calls still shows the function that awaited it', async () => {
  const batcher = (await open('traps', 'picky')).batcher({ maxDelayMs: 1 });
  await Promise.all(times(2000, () => batcher.run(row(1))));
  async function awaitingCaller() {
    await batcher.run(row(13));
  }
  const error = await expectError(awaitingCaller(), { code: 'ERR_TORCH_EXECUTION' });
  expect(error.stack).toContain('awaitingCaller');
});
