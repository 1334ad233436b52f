import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';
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

// A mask is fused only from 2^18 scores.
computing.each([
  ['no mask', 8, ''],
  ['a small mask', 8, ' + self.mask'],
  ['a large mask', 400, ' + self.mask'],
])('attention that is spelled out, with %s, gives the plain answer', async (_, tokens, masking) => {
  const body = [
    `scores = torch.matmul(x, torch.transpose(x, -2, -1)) * 0.35${masking}`,
    'return [torch.matmul(torch.softmax(scores, -1), x)]',
  ];
  const hidesTheFuture = (_, at) => (at % tokens > at / tokens ? -3.4e38 : 0);
  const mask = { shape: [tokens, tokens], data: Float32Array.from({ length: tokens ** 2 }, hidesTheFuture) };
  const file = scriptFile(body, { mask });
  const model = await loadOnDevice(file);
  expect(changesOf(model.method('forward'))).toMatchObject({ attention: 1 });
  const x = tensor(
    Float32Array.from({ length: 2 * tokens * 8 }, (_, at) => Math.sin(at * at)),
    [1, 2, tokens, 8],
  );
  expectClose(await model.forward(x), loadSync(file, { device: 'cpu', optimize: false }).forwardSync(x), rounding);
});

// Only the CPU's calls are planned. A device's calls are replayed by CUDA graphs, on request.
computing("a shape that recurs is answered from each call's own values", async () => {
  const model = await loadOnDevice(scriptFile(['return [torch.relu(torch.mul(x, 2))]']));
  const answers = [];
  for (let turn = 0; turn < 6; turn++) answers.push(await model.forward([turn, -1]));
  expect(answers.map(([each]) => each.toArray())).toEqual(answers.map((_, turn) => [2 * turn, 0]));
  expect(changesOf(model.method('forward'))).not.toHaveProperty('planned-calls');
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
