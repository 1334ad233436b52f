import { describe, expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { modelPath } from '../helpers/index.js';
import { collectWarnings } from './support.js';

const open = () => load(modelPath('answers/modes'));
const numbers = Array.from({ length: 24 }, (_, n) => n + 1);
const callAll = (batcher) => Promise.all(numbers.map(async (n) => (await batcher.call([[n]])).item()));
const times = (factor) => numbers.map((n) => n * factor);

test('a method that only reads state merges, and explain() names the writers', async () => {
  const model = await open();
  const kinds = ['forward', 'double', 'set_factor'].map((name) => model.method(name).stateful);
  expect([model.stateful, ...kinds]).toEqual([true, false, false, true]);
  const batcher = model.batcher();
  expect(await callAll(batcher)).toEqual(numbers);
  expect(batcher.stats().modelCalls).toBeLessThan(6);
  expect(batcher.explain()).toMatch(/set_factor writes "?factor/);
  expect(await model.method('set_factor').explainBatching([[2]])).toMatch(/one by one.*set_factor writes "?factor/);
});

describe.each(['call', 'callSync'])('a write by %s is a barrier', (style) => {
  test.each([{}, { maxDelayMs: 20 }, { maxBatchSize: 4 }])(
    'for calls that wait in a batcher with %j',
    async (options) => {
      const model = await open();
      const batcher = model.batcher(options);
      const rounds = [2, 3, 4].map((factor) => {
        const before = callAll(batcher);
        model.method('set_factor')[style](factor);
        return before;
      });
      expect(await Promise.all([...rounds, callAll(batcher)])).toEqual([1, 2, 3, 4].map(times));
    },
  );

  test.each([true, 'results'])('at every step of a group in which a call fails, with verify: %s', async (verify) => {
    for (let steps = 0; steps < 20; steps++) {
      const model = await open();
      const batcher = model.batcher({ verify });
      const outcomes = Promise.allSettled([...numbers, -1].map((n) => batcher.call([[n]])));
      // Each of these waits for one model call of the batch.
      for (let step = 0; step < steps; step++) await model.method('double').call([1]);
      await model.method('set_factor')[style](5);
      const answers = (await outcomes).map(({ value, reason }) => value?.item() ?? reason.code);
      expect(answers).toEqual([...numbers, 'ERR_TORCH_EXECUTION']);
      expect(await callAll(batcher)).toEqual(times(5));
      expect(batcher.explain()).toMatch(verify === true ? /in lockstep/ : /in use/);
    }
  });

  test('for batch()', async () => {
    const model = await open();
    const before = model.batch(numbers.map((n) => [[[n]]]));
    model.method('set_factor')[style](2);
    expect((await before).map((result) => result.item())).toEqual(numbers);
  });
});

test.each([true, 'results'])(
  'a check that passed in one state is not trusted in the next, with verify: %s',
  async (verify) => {
    collectWarnings();
    const model = await open();
    const batcher = model.batcher({ verify });
    await callAll(batcher);
    await model.method('centre').call();
    expect(await callAll(batcher)).toEqual(times(0));
  },
);

test('a write does not break up the batches of a method that reads no state', async () => {
  const model = await open();
  const batcher = model.method('double').batcher();
  const answers = callAll(batcher);
  await model.method('set_factor').call(3);
  expect(await answers).toEqual(times(2));
  expect(batcher.stats().modelCalls).toBeLessThan(6);
});

test('a call that a barrier took out of its batch can still be aborted', async () => {
  const model = await open();
  const batcher = model.batcher({ maxBatchSize: 2, maxDelayMs: 1000 });
  const controller = new AbortController();
  const calls = [batcher.run([[[1]]], { signal: controller.signal }), batcher.call([[2]])];
  const written = model.method('set_factor').call(2);
  controller.abort(new Error('no longer wanted'));
  await expect(calls[0]).rejects.toThrow('no longer wanted');
  expect((await calls[1]).item()).toBe(2);
  await written;
});
