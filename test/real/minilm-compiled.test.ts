import { expect, test } from 'vitest';
import { exportReal, realPath } from '../../scripts/real.js';
import { expectError, runNode } from '../helpers/index.js';
import { loadReal } from './support.js';

const code = 'ERR_TORCH_ARGUMENT';

test("a token id beyond MiniLM's vocabulary is refused", async () => {
  exportReal('minilm_pt2');
  const minilm = await loadReal('minilm.pt2');
  const call = minilm.forward({ input_ids: [[101, 30522]], attention_mask: [[1, 1]] });
  await expectError(call, { code, path: 'arg0.input_ids', message: ['0 to 30521'] });
});

test('disposal gives back the weights that a library holds', async () => {
  exportReal('minilm_pt2');
  const script = `
    const cycle = async () => (await torch.load(${JSON.stringify(realPath('minilm.pt2'))}, { warmup: true })).dispose();
    await cycle();
    const before = process.memoryUsage.rss();
    for (let turn = 0; turn < 4; turn++) await cycle();
    console.log(process.memoryUsage.rss() - before);`;
  const { stdout } = await runNode(script);
  // Four copies of its weights are 360 MB.
  expect(Number.parseInt(stdout, 10)).toBeLessThan(90e6);
});
