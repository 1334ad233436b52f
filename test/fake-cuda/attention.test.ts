import { expect, test } from 'vitest';
import { scriptFile } from '../helpers/script-file.js';
import { onFake } from './journal.js';

/** The names of the kernels that attention in half precision launches, and of the calls to cuDNN. */
function launchesOf(keyHeads, rest, options) {
  const ones = (...shape) => `torch.ones([${shape}], dtype=5, device=ops.prim.device(x))`;
  const operands = [ones(1, 8, 1, 64), ones(1, keyHeads, 128, 64), ones(1, keyHeads, 128, 64), ones(1, 1, 1, 128)];
  const file = scriptFile([`return [torch.scaled_dot_product_attention(${operands}${rest})]`], {});
  return onFake(
    `const model = await torch.load(Buffer.from('${file.toString('base64')}', 'base64'), { device, ...${JSON.stringify(options)} });
    return (await during(() => model.forward([1]))).map(({ detail }) => detail.join(' ')).join('\\n');`,
    { CUDNN: 1 },
  );
}

test("attention on an H100 keeps away from cuDNN's plans", async () => {
  const launches = await launchesOf(8, '', {});
  expect(launches).toMatch(/fmha/);
  expect(launches).not.toMatch(/cudnn/i);
});

test('a mask with shared key heads still gets a fused kernel', async () => {
  expect(await launchesOf(2, ', enable_gqa=True', { optimize: false })).not.toMatch(/fmha/);
  expect(await launchesOf(2, ', enable_gqa=True', {})).toMatch(/fmha/);
});
