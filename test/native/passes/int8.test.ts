import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { load, loadSync, tensor } from '../../../dist/index.js';
import { noise } from '../../fuzz/programs.js';
import { check } from '../../fuzz/support.js';
import { exact, expectClose, expectError, modelPath, runNode } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

const weight = (shape, seed) => ({ shape, data: noise(shape[0] * (shape[1] ?? 1), seed) });
const layerFile = (inputs, outputs, seed = 1) =>
  scriptFile(['return [torch.linear(x, self.w, self.b)]'], {
    w: weight([outputs, inputs], seed),
    b: weight([outputs], seed + 1),
  });
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

describe.runIf(process.arch === 'x64')("quantize: 'int8'", () => {
  const sizes = fc.record({
    rows: fc.integer({ min: 1, max: 40 }),
    inputs: fc.integer({ min: 32, max: 200 }),
    outputs: fc.integer({ min: 32, max: 150 }),
    seed: fc.nat(1000),
  });

  test('stays within the quantisation error, and a row never depends on the others', async () => {
    const property = fc.asyncProperty(sizes, async ({ rows, inputs, outputs, seed }) => {
      const file = layerFile(inputs, outputs, seed);
      const [int8, plain] = [loadSync(file, { quantize: 'int8' }), loadSync(file, { optimize: false, device: 'cpu' })];
      expect(int8.method('forward').listing()).toContain('int8');
      // Rows of very different magnitudes. One scale for the whole batch would round the small ones to zero.
      const data = noise(rows * inputs, seed + 2).map((value, at) => value * 10 ** (Math.floor(at / inputs) % 4));
      const x = tensor(data, [rows, inputs]);
      const [[actual], [expected]] = [int8.forwardSync(x), plain.forwardSync(x)];
      for (let row = 0; row < rows; row++) {
        const alone = x.narrow(0, row, 1);
        expectClose(int8.forwardSync(alone)[0], actual.narrow(0, row, 1), exact);
        // Each product has a random error of up to half a step, so the total grows as the square root of their count.
        const step = (largest(alone.data) * largest(noise(inputs * outputs, seed))) / 63;
        expectClose(actual.narrow(0, row, 1), expected.narrow(0, row, 1), { atol: 2 * step * inputs ** 0.5, rtol: 0 });
      }
      await Promise.all([int8.dispose(), plain.dispose()]);
    });
    await check(property, 40);
  });

  test('merges calls, each with the answer that it gets alone', async () => {
    const model = await load(layerFile(64, 48), { quantize: 'int8' });
    const requests = [1, 2, 3, 4].map((seed) => [tensor(noise(64, seed), [1, 64]).mul(10 ** seed)]);
    expect(await model.explainBatching(requests)).toContain('Layers: 4 of 4 runs were shared');
    expectClose(
      await model.batch(requests),
      requests.map(([x]) => model.forwardSync(x)),
      exact,
    );
  });

  test.each([Number.NaN, Number.POSITIVE_INFINITY])('does not turn %s into a number', (value) => {
    const x = tensor(noise(128, 1).fill(value, 5, 6), [2, 64]);
    const [[spoilt, clean]] = loadSync(layerFile(64, 48), { quantize: 'int8' })
      .forwardSync(x)
      .map((result) => result.toArray());
    expect(spoilt.filter(Number.isFinite)).toEqual([]);
    expect(clean.every(Number.isFinite)).toBe(true);
  });
});

test('a method with no layer to quantise says so', async () => {
  const { stderr } = await runNode(`await torch.load(modelPath('state/accumulator'), { quantize: 'int8' });`);
  expect(stderr).toContain('TORCH_NOT_QUANTIZED');
});

test.each([{ optimize: false }, { dtype: 'bfloat16' }, { grad: true }])('int8 is refused with %o', (options) =>
  expectError(load(modelPath('passes/linears'), { quantize: 'int8', ...options }), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['quantize'],
  }),
);

// Activations near 255 times weights near 127 overflow the 16-bit sums of PyTorch's x86 engine on a CPU without VNNI.
test.runIf(process.arch === 'x64').each([
  ['conv3d', 'conv3d', '[1, 1, 1], [1, 0, 1], [1, 1, 1], 1', 'torch.conv3d(x, w, b, [1, 1, 1], [1, 0, 1])'],
  [
    'conv3d_relu',
    'conv3d',
    '[2, 1, 1], [0, 0, 0], [1, 1, 2], 1',
    'torch.relu(torch.conv3d(x, w, b, [2, 1, 1], [0, 0, 0], [1, 1, 2]))',
  ],
  [
    'conv_transpose3d',
    'conv_transpose3d',
    '[2, 1, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1], 1',
    'torch.conv_transpose3d(x, w, b, [2, 1, 1], [0, 1, 0], [1, 0, 0])',
  ],
])('quantized::%s does not overflow on eight-bit activations', (operator, packer, geometry, inFloat32) => {
  const [step, zeroPoint, quint8, qint8] = [0.5, 124, 13, 12];
  const bright = (count, seed) => noise(count, seed).map((value) => 0.9 + value / 10);
  const file = scriptFile(
    [
      `qx = torch.quantize_per_tensor(x, ${1 / 255}, 0, ${quint8})`,
      `qw = torch.quantize_per_tensor(self.w, ${1 / 127}, 0, ${qint8})`,
      'x, w, b = torch.dequantize(qx), torch.dequantize(qw), self.b',
      `y = ops.quantized.${operator}(qx, ops.quantized.${packer}_prepack(qw, b, ${geometry}), ${step}, ${zeroPoint})`,
      `return [torch.dequantize(y), ${inFloat32}]`,
    ],
    {
      w: { shape: [8, 8, 2, 2, 2], data: bright(512, 1) },
      // The first bias makes a channel negative, for the ReLU to clip.
      b: { shape: [8], data: Float32Array.of(-60, 0, 1, 2, 3, 4, 5, 6) },
    },
  );
  const [actual, expected] = loadSync(file, { device: 'cpu' }).forwardSync(tensor(bright(480, 2), [1, 8, 3, 4, 5]));
  expectClose(actual, expected, { atol: step, rtol: 0 });
});
