import { expect, test } from 'vitest';
import { expectLayersShared, together } from '../batching/support.js';
import { expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

test("the recommender gives Python's answers singly, and in one group of ragged features", async () => {
  const { singles } = pythonAnswers('recommender');
  const model = await loadReal('recommender.pt');
  const requests = singles.map(({ args }) => args);
  const { results, stats, explained } = await together(model, requests, { maxBatchSize: 128 });
  for (const [i, { args, result }] of singles.entries()) {
    expectClose(await model.forward(...args), result);
    expectClose(results[i], result);
  }
  expect(stats.modelCalls).toBe(1);
  expectLayersShared(explained);
});
