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
