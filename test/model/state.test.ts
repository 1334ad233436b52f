import { describe, expect, test } from 'vitest';
import { load, Method, tensor } from '../../dist/index.js';
import { expectClose, expectError, modelPath, readAnswers } from '../helpers/index.js';

const { steps } = readAnswers('state/stream');
const requests = steps.map(({ args }) => args);
const answers = steps.map(({ result }) => result);
const items = (results) => results.map((result) => result.item());

describe.each([{}, { optimize: false }, { concurrency: 4 }])('a model with state, loaded with %j,', (options) => {
  const open = (name, more = {}) => load(modelPath(`state/${name}`), { ...options, ...more });

  test('shares it between methods and attributes', async () => {
    const model = await open('stream');
    for (let round = 0; round < 2; round++) {
      for (const { args, result } of steps) expectClose(await model.forward(...args), result);
      expectClose(await model.method('peek').call(), [answers.at(-1), steps.length]);
      expectClose([model.attribute('h'), model.attribute('steps')], [answers.at(-1), steps.length]);
      expect(await model.method('reset').call()).toBeNull();
    }
  });

  test('runs calls in order across methods', async () => {
    const model = await open('stream');
    const round = () => [...requests.map((args) => model.forward(...args)), model.method('reset').call()];
    expectClose(await Promise.all([...round(), ...round()]), [...answers, null, ...answers, null]);
  });

  test('runs a synchronous call after those already made', async () => {
    const model = await open('accumulator');
    const pending = Array.from({ length: 200 }, () => model.forward([1]));
    expect(model.forwardSync([1]).item()).toBe(201);
    expect(items(await Promise.all(pending))).toEqual(pending.map((_, i) => i + 1));
  });

  test('shares it with a submodule', async () => {
    const model = await open('outer');
    await model.method('inner.forward').call([2]);
    expect((await model.forward([1])).item()).toBe(30);
    await model.method('inner.reset').call();
    expect((await model.forward([1])).item()).toBe(10);
    expect(model.attribute('inner.total').item()).toBe(1);
  });

  test('sees a setting that another method wrote, and returns copies of its lists', async () => {
    const model = await open('journal');
    const calls = [model.forward('a'), model.method('set_prefix').call('>'), model.forward('b')];
    expect(await Promise.all(calls)).toEqual([['a'], null, ['a', '>b']]);
  });

  test.each([3, 1_000_000])('shares no memory with the caller, at %i floats', async (length) => {
    const model = await open('journal');
    const input = tensor(new Float32Array(length));
    model.method('keep').callSync(input);
    input.data.fill(100);
    const first = await model.method('bump').call();
    const second = model.method('bump').callSync();
    second.data.fill(50);
    const third = await model.method('bump').call();
    expect([input, first, third].map(({ data }) => data.at(-1))).toEqual([100, 1, 3]);
  });

  test('is not merged, checked or retried in a batch', async () => {
    const stream = await open('stream');
    expectClose(await stream.batch(requests), answers);
    expect(stream.attribute('steps')).toBe(steps.length);

    const accumulator = await open('accumulator');
    const error = await expectError(accumulator.batch([[[10]], [[-1]]]), { code: 'ERR_TORCH_EXECUTION' });
    expect([error.index, accumulator.attribute('total').item()]).toEqual([1, 9]);
  });

  test('keeps no trace of warm-up', async () => {
    const stream = await open('stream', { warmup: requests });
    expect(stream.attribute('steps')).toBe(0);
    expectClose(await stream.forward(...requests[0]), answers[0]);
    expect((await (await open('outer', { warmup: [[[5]]] })).forward([1])).item()).toBe(10);
    expect(await (await open('journal', { warmup: [['warm']] })).forward('a')).toEqual(['a']);
  });

  test('shares no state with another load of the same file', async () => {
    const [one, other] = [await open('accumulator'), await open('accumulator')];
    expect(items([await one.forward([1]), await other.forward([5]), await one.forward([1])])).toEqual([1, 5, 2]);
  });

  test('skips a call that is already aborted', async () => {
    const model = await open('accumulator');
    await expect(model.run([[100]], { signal: AbortSignal.abort() })).rejects.toThrow();
    expect((await model.forward([1])).item()).toBe(1);
  });
});

test('each request of a group keeps its own kind of call', async () => {
  const model = await load(modelPath('state/accumulator'));
  const invoker = Method.invokerOf(model.method('forward'));
  const kinds = [{}, { kind: 'warmUp' }, { kind: 'step', state: null }, { kind: 'plain' }];
  const args = invoker.check([[1]], 'call');
  const [first, warmUp, [step], last] = await invoker.runGroup(kinds.map((options) => ({ args, options })));
  expect(items([first, warmUp, step, last])).toEqual([1, 2, 1, 2]);
});

test('a cache is not state, so its model still merges calls', async () => {
  const batcher = (await load(modelPath('state/cached'))).batcher();
  const numbers = [...Array(64).keys()];
  const results = await Promise.all(numbers.map((n) => batcher.call([[n, n]])));
  expect(results.map((result) => [...result.data])).toEqual(numbers.map((n) => [n, n + 1]));
  expect(batcher.stats().modelCalls).toBeLessThan(32);
  await batcher.close();
});
