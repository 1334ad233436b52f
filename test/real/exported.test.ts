import { describe, expect, test } from 'vitest';
import { configure, tensor } from '../../dist/index.js';
import { together } from '../batching/support.js';
import { exact, expectClose } from '../helpers/index.js';
import { imageNet, imageOf, loadReal, pythonAnswers } from './support.js';

// The order of a sum can depend on the thread count, so both sides use one.
configure({ threads: 1 });

const loose = { atol: 1e-4, rtol: 1e-4 };

describe.each([
  ['exported_module_db', 300],
  ['exported_architectures', 40],
])('%s', (catalogue, least) => {
  const answers = Object.entries<{ args; result }[]>(pythonAnswers(catalogue));

  test('has its models, most of them at several sizes', () => {
    expect(answers.length).toBeGreaterThanOrEqual(least);
    expect(answers.filter(([, calls]) => calls.length > 1).length).toBeGreaterThan(answers.length / 2);
  });

  test.each(answers)("%s gives the eager model's answers", async (name, calls) => {
    for (const optimize of [false, true]) {
      const model = await loadReal(`${catalogue}/${name}.pt2`, { device: 'cpu', optimize });
      for (const { args, result } of calls) expectClose(await model.run(args), result, loose);
      expect(
        model
          .method('forward')
          .passes()
          .filter(({ failure }) => failure),
      ).toEqual([]);
      expect(model.stateful).toBe(false);
    }
  });
});

describe('pretrained text models', () => {
  const { minilm, sst2, distilgpt2 } = pythonAnswers('exported_text');

  test('MiniLM embeds sentences alone, padded and through a batcher', async () => {
    const model = await loadReal('minilm_export.pt2');
    for (const { args, result } of [...minilm.singles, minilm.padded])
      expectClose(await model.forward(...args), result, loose);
    const requests = minilm.singles.map(({ args }) => args);
    const { results, stats } = await together(model, requests);
    expectClose(
      results,
      minilm.singles.map(({ result }) => result),
      loose,
    );
    expect(stats.modelCalls).toBeLessThan(requests.length);
  });

  test.each([{}, { dtype: 'bfloat16' }])(
    'a classifier with no wrapper takes keywords and names its outputs, %o',
    async (options) => {
      const model = await loadReal('sst2_export.pt2', options);
      for (const { args, result } of [...sst2.singles, sst2.padded]) {
        expectClose(await model.run(args[0]), result, options.dtype ? { atol: 0.1, rtol: 0.05 } : loose);
      }
    },
  );

  test("distilgpt2 starts from an empty cache, and gives generate's tokens", async () => {
    const model = await loadReal('distilgpt2_export.pt2');
    for (const [index, prompt] of distilgpt2.prompts.entries()) {
      const empty = tensor([], [1, 12, 0, 64]);
      const tokens = [...prompt];
      let [ids, past] = [prompt, Array(6).fill([empty, empty])];
      while (tokens.length < distilgpt2.tokens[index].length) {
        const [logits, grown] = await model.forward([ids], past);
        ids = [logits.data.reduce((best, value, at) => (value > logits.data[best] ? at : best), 0)];
        past = grown;
        tokens.push(...ids);
      }
      expectClose(tokens, distilgpt2.tokens[index], exact);
    }
  });
});

describe('vision models', () => {
  const { photos, crops } = pythonAnswers('exported_vision');

  test('ResNet-18 classifies photos, alone and together', async () => {
    const model = await loadReal('resnet18_export.pt2');
    const requests = photos.map(({ pixels }) => [imageOf(pixels, imageNet)]);
    expectClose(
      await model.batch(requests),
      photos.map(({ result }) => result),
      loose,
    );
  });

  test("torchvision's operators need no option", async () => {
    const model = await loadReal('crops.pt2');
    for (const { args, result } of crops) expectClose(await model.forward(...args), result, loose);
  });
});
