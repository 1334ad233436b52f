import { expect, test } from 'vitest';
import { fakeCudaEnvironment } from '../../scripts/fake-cuda.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { onFake } from '../fake-cuda/journal.js';

test.each([
  ['minilm', 'minilm.pt', undefined],
  ['minilm', 'minilm.pt', 'float16'],
  ['exported_text', 'minilm_export.pt2', undefined],
])('on the fake runtime, a steady call of %s (%s, %s) is one launch and one wait', async (script, file, dtype) => {
  exportReal(script);
  const outcome = await onFake(
    `const model = await torch.load(${JSON.stringify(realPath(file))}, ${JSON.stringify({ device: 'cuda', cudaGraphs: true, dtype })});
    const call = () => model.forward({ input_ids: [Array(32).fill(2000)], attention_mask: [Array(32).fill(1)] });
    await repeat(5, call);
    const { replay, kernel = 0, wait } = tally(await during(call));
    return { replay, kernel, wait, warnings };`,
    {},
    fakeCudaEnvironment(),
  );
  expect(outcome).toEqual({ replay: 1, kernel: 0, wait: 1, warnings: [] });
});
