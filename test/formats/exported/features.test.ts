import { describe, expect, test } from 'vitest';
import { type Tensor, tensor } from '../../../dist/index.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import { edited, open } from './support.js';

const answers = readAnswers('exported/2.13');

test.each(['layers', 'layers_decomposed'])('the passes rewrite %s', async (name) => {
  const method = (await open(name)).method('forward');
  const changed = method.passes().flatMap(({ name, changes }) => (changes > 0 ? name : []));
  const always = ['freezing', 'folding', 'linear-layers', 'convolutions', 'elementwise', 'own-operators'];
  expect(changed).toEqual(
    expect.arrayContaining(name === 'layers' ? [...always, 'idle-dropout', 'attention'] : always),
  );
  expect(method.listing()).toContain('batch_norm relu');
});

test.each(['float16', 'bfloat16'])('dtype: %s casts the weights, and takes and gives float32', async (dtype) => {
  for (const name of ['ranker', 'layers', 'layers_decomposed', 'loops', 'counter']) {
    const model = await open(name, { dtype });
    const { args, result } = answers[name].calls[0];
    expectClose(await model.forward(...args), result, { atol: 0.08, rtol: 0.05 });
  }
  expect((await open('ranker', { dtype })).attribute<Tensor>('users.weight').dtype).toBe(dtype);
});

test('grad: true changes nothing', async () => {
  const model = await open('counter', { grad: true });
  for (const { args, result } of answers.counter.calls) expectClose(await model.forward(...args), result);
});

test('tied weights and views are stored once', async () => {
  expect((await open('shared')).describe().parameters).toBe(40 * 32);
});

test.each(['counter', 'counter_decomposed'])('the buffers of %s are state', async (name) => {
  const model = await open(name);
  expect(model.describe().writers).toMatchObject([{ method: 'forward', writes: ['last', 'steps', 'total'] }]);
  const { calls } = answers[name];
  expectClose(
    await model.batch(calls.map(({ args }) => args)),
    calls.map(({ result }) => result),
  );
  model.setAttribute('total', [0, 0, 0]);
  model.setAttribute('steps', tensor(0n));
  expectClose((await model.forward(...calls[0].args))[0], calls[0].result[0]);
});

test('a device that was baked in becomes the chosen one', async () => {
  const onGpu = edited('layers', ({ node, weights }) => {
    const gpu = { type: 'cuda', index: 1 };
    node('arange').inputs.find(({ name }) => name === 'device').arg.as_device = gpu;
    for (const each of Object.values<{ tensor_meta }>(weights)) each.tensor_meta.device = gpu;
  });
  const { args, result } = answers.layers.calls[0];
  expectClose(await (await open(onGpu)).forward(...args), result);
});

describe('batching', () => {
  const weight = tensor([0.5, 2]);
  const requests = Array.from({ length: 30 }, (_, at) => [{ user: [at % 20], dense: [[at / 9, 1, -at / 7]] }, weight]);

  test.each([
    [true, 30],
    ['results', 8],
  ])('with verify: %s, %i requests share a call whose declared range is 8', async (verify, most) => {
    const model = await open('ranker');
    const batcher = model.batcher({ rules: { weight: 'shared' }, maxDelayMs: 5, verify });
    for (let round = 0; round < 2; round++) {
      expectClose(
        await Promise.all(requests.map((each) => batcher.run(each))),
        requests.map((each) => model.forwardSync(...each)),
      );
    }
    const sizes = Object.keys(batcher.stats().batchSizes).map(Number);
    expect(Math.max(...sizes)).toBe(most);
  });

  test('keeps callers apart though the model mixes its rows', async () => {
    const model = await open('centred');
    const rows = [0, 1, 2].map((at) => [
      [
        [at, 2, 3],
        [4, at, 6],
      ],
    ]);
    expectClose(
      await model.batch(rows),
      rows.map((each) => model.forwardSync(...each)),
    );
    expect(await model.explainBatching(rows)).toMatch(/Other operators: ([1-9]\d*) of \1 runs were shared/);
  });

  test.each(['promotion', 'branches', 'loops', 'filter', 'sizes', 'cached', 'constants', 'nested', 'tied'])(
    'gives each request of %s its own answer',
    async (name) => {
      const { calls } = answers[name];
      const many = [...calls, ...calls, ...calls];
      expectClose(
        await (await open(name)).batch(many.map(({ args }) => args)),
        many.map(({ result }) => result),
      );
    },
  );
});
