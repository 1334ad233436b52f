import { describe, expect, test } from 'vitest';
import { configure, Tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError, readAnswers } from '../../helpers/index.js';
import { open, VERSIONS } from './support.js';

configure({ threads: 1 });

describe.each(VERSIONS)('archives of PyTorch %s', (version) => {
  const answers = Object.entries<{ calls; refused }>(readAnswers(`exported/${version}`));

  test.each(answers)('%s answers as the eager module, at each size', async (name, { calls, refused }) => {
    for (const optimize of [true, false]) {
      const model = await open(name, { optimize }, version);
      // bfloat16 has three digits, and its kernels differ between processors.
      const tolerance = name.startsWith('blocks') ? { atol: 2e-2, rtol: 2e-2 } : { atol: 1e-5, rtol: 1e-5 };
      for (const { args, result } of calls) expectClose(await model.forward(...args), result, tolerance);
      for (const args of refused) {
        await expectError(model.forward(...args), {
          code: name.startsWith('filter') ? 'ERR_TORCH_EXECUTION' : 'ERR_TORCH_ARGUMENT',
        });
      }
      expect(
        model
          .method('forward')
          .passes()
          .filter(({ failure }) => failure),
      ).toEqual([]);
      expect(model.stateful).toBe(name.startsWith('counter'));
    }
  });

  test('a number beside a tensor promotes as a number does', async () => {
    const [{ args, result }] = readAnswers(`exported/${version}`).promotion.calls;
    expectClose((await open('promotion', {}, version)).forwardSync(...args), result, exact);
  });

  test('several programs are methods, each with weights and state of its own', async () => {
    const { ranker, counter, shared } = readAnswers(`exported/${version}`);
    const model = await open('several', {}, version);
    expect(model.methods).toEqual(['forward', 'count', 'layers', 'again']);
    expect(String(model.extraFiles['labels.json'])).toBe('["no", "yes"]');
    expectClose(await model.forward(...ranker.calls[0].args), ranker.calls[0].result);
    expectClose(await model.method('layers').call(...shared.calls[0].args), shared.calls[0].result);
    for (const name of ['count', 'again']) {
      for (const { args, result } of counter.calls) expectClose(await model.method(name).call(...args), result);
    }
    expect(model.methods.map((name) => model.method(name).stateful)).toEqual([false, true, false, true]);
    expect(model.attribute<Tensor>('count.steps').item()).toBe(3n);
    expect(Tensor.isTensor(model.attribute('layers[0].weight'))).toBe(true);
    expect(model.attribute<Tensor>('layers_.head.weight').shape).toEqual([40, 32]);
  });

  test('an operator that exists only in Python is named', async () => {
    const message = /tests::only_in_python.*only in Python/;
    await expectError(open('needs_python', {}, version), { code: 'ERR_TORCH_OPERATOR', message });
  });
});
