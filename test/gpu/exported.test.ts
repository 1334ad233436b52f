import { expect, test } from 'vitest';
import { expectClose, readAnswers } from '../helpers/index.js';
import { computing, device, loadOnDevice, rounding } from './device.js';

const answers = readAnswers('exported/2.11');

computing.each([
  'ranker',
  'nested',
  'constants',
  'tied',
  'counter',
  'counter_decomposed',
  'branches',
  'loops',
  'shared',
])('the archive %s runs on the device', async (name) => {
  const model = await loadOnDevice(`exported/2.11/${name}.pt2`);
  for (const { args, result } of answers[name].calls) expectClose(await model.forward(...args), result, rounding);
});

test("an archive's results are made on the device", async () => {
  const model = await loadOnDevice('exported/2.11/ranker.pt2');
  const { logits } = await model.run(answers.ranker.calls[0].args, { keepOnDevice: true });
  expect(logits.device).toBe(device);
});

const quantized = readAnswers('quantized/by_users');
for (const [name, { calls }] of Object.entries(readAnswers('quantized/by_export'))) quantized[name] = calls;

computing.each(['export_16_bits', 'export_int8', 'export_int4', 'torchao_int8', 'torchao_int4', 'pt2e_static'])(
  "the weights of %s are expanded on the device, and give Python's answers",
  async (name) => {
    const model = await loadOnDevice(`quantized/${name}.pt2`);
    // cuDNN convolves float32 in TF32.
    const close = name.startsWith('export') ? { atol: 1e-2, rtol: 0 } : rounding;
    for (const { args, result } of quantized[name]) expectClose(await model.run(args), result, close);
  },
);
