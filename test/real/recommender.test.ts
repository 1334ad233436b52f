import { expect, test } from 'vitest';
import { expectClose } from '../support/index.js';
import { callTogether, loadReal, pythonAnswers } from './support.js';

test("the recommender gives Python's answers singly, and with its ragged features merged", async () => {
  const { singles } = pythonAnswers('recommender');
  const model = await loadReal('recommender.pt');
  const requests = singles.map(({ args }) => args);
  const { results, modelCalls } = await callTogether(model, requests, { maxBatchSize: 128 });
  for (const [i, { args, result }] of singles.entries()) {
    expectClose(await model.forward(...args), result);
    expectClose(results[i], result);
  }
  expect(modelCalls).toBe(1);
});
