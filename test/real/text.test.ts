import { beforeAll, describe, expect, test } from 'vitest';
import { exportReal } from '../../scripts/real.js';
import { expectLayersShared, together } from '../batching/support.js';
import { expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

const tolerance = { atol: 1e-4, rtol: 0 };

describe.each([
  ['minilm.pt', 'minilm', 'minilm'],
  ['minilm.pt2', 'minilm_pt2', 'minilm'],
  ['sst2.pt', 'sst2', 'sst2'],
])("%s gives Python's answers", (file, exporter, reference) => {
  let answers: ReturnType<typeof pythonAnswers>;
  beforeAll(() => {
    exportReal(exporter);
    answers = pythonAnswers(reference);
  });

  test.each([true, false])('for each sentence, and for a padded batch, with optimize: %s', async (optimize) => {
    const model = await loadReal(file, { optimize });
    for (const { args, result } of [...answers.singles, answers.padded]) {
      expectClose(await model.forward(...args), result, tolerance);
    }
  });

  test('when sentences of unlike lengths share their layers', async () => {
    const requests = answers.singles.map(({ args }) => args).slice(0, 7);
    const isCompiled = file.endsWith('.pt2');
    const options = isCompiled ? { verify: 'results', rules: { 'arg0.*': { pad: 0 } }, maxPadding: Infinity } : {};
    const { results, stats, explained } = await together(await loadReal(file), requests, options);
    for (const [i, result] of results.entries()) expectClose(result, answers.singles[i].result, tolerance);
    expect(stats.modelCalls).toBe(1);
    if (!isCompiled) expectLayersShared(explained);
  });
});

test('SST-2 tells praise from complaint, given plain arrays', async () => {
  const { singles } = pythonAnswers('sst2');
  const model = await loadReal('sst2.pt');
  const { id2label } = JSON.parse(model.extraFiles['config.json']);
  const labels = [];
  for (const { args } of singles) {
    const ids = [...args[0].input_ids.data].map(Number);
    const { logits } = await model.forward({ input_ids: [ids], attention_mask: [ids.map(() => 1)] });
    labels.push(id2label[logits.data.indexOf(Math.max(...logits.data))]);
  }
  expect(labels).toEqual(['POSITIVE', 'NEGATIVE', 'POSITIVE', 'NEGATIVE']);
});

test('a reranker that was traced by the recipe scores pairs as Python does', async () => {
  const { pairs } = pythonAnswers('reranker');
  const model = await loadReal('reranker.pt');
  for (const { args, result } of pairs) expectClose(await model.forward(...args), result, { atol: 1e-4, rtol: 1e-4 });
  expect(pairs[0].result.logits.item()).toBeGreaterThan(5);
});
