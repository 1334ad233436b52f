import { expect, test } from 'vitest';
import { expectClose } from '../support/index.js';
import { answers, computing, isFake, isStandIn, loadOnDevice, rounding, watchWarnings } from './device.js';

const changesOf = (method) =>
  Object.fromEntries(method.passes().map(({ name, changes, failure }) => [name, failure ?? changes]));
const { args, result } = answers.image;

computing.each([
  // cuDNN convolves float32 in TF32.
  [undefined, 0, 5e-3],
  ['float16', 2, 2e-2],
  ['bfloat16', 2, 0.1],
])('batch norms are folded, and weights of %s laid out as suits them', async (dtype, relaid, atol) => {
  const model = await loadOnDevice('image', { dtype });
  expect(changesOf(model.method('forward'))).toMatchObject({ 'batch-norms': 2, 'channels-last': relaid });
  expect(model.method('forward').listing()).not.toContain('batch_norm');
  expectClose(await model.run(args), result, { atol, rtol: 0 });
});

test('a layout that the model can see stays as it is', async () => {
  const strides = (await loadOnDevice('image', { dtype: 'float16' })).method('strides');
  expect(await strides.run(args)).toEqual([36, 9, 3, 1]);
});

// The stand-in has no recurrent kernels.
test.skipIf(isStandIn || isFake)('a recurrent layer that was saved on the CPU runs without a warning', async () => {
  const warnings = watchWarnings();
  const model = await loadOnDevice('recurrent');
  expectClose(await model.run(answers.recurrent.args), answers.recurrent.result, { ...rounding, atol: 2e-3 });
  expect(warnings()).toEqual([]);
});
