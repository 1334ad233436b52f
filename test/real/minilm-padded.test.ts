import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { expectClose, readAnswers } from '../helpers/index.js';

test("MiniLM on sentences of mixed length, joined, padded and trimmed, gives PyTorch's answers to single calls", async () => {
  exportReal('minilm_tokens');
  const { singles } = readAnswers(realPath('minilm_tokens'));
  expect(new Set(singles.map(({ args }) => args[0].input_ids.shape[1])).size).toBeGreaterThan(2);

  const model = await load(realPath('minilm_tokens.pt'), { device: 'cpu' });
  const batcher = model.batcher({
    maxDelayMs: 60_000,
    verify: 'results',
    rules: { 'text.*': { pad: 0 }, 'result.tokens': { trimTo: 'text.input_ids' } },
  });
  const calls = singles.map(({ args }) => batcher.run(args));
  await batcher.close();
  expectClose(
    await Promise.all(calls),
    singles.map(({ result }) => result),
    { atol: 1e-4, rtol: 0 },
  );
  expect(batcher.stats().modelCalls).toBeLessThan(singles.length / 2);
  await model.dispose();
});
