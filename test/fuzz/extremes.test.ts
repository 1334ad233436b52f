// Compares our kernels with PyTorch's operators, in float32 and float64, on long rows, outliers, NaN and absurd sizes.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';
import { programRuns, withBothForms } from './both-forms.js';
import { noise } from './programs.js';
import { check } from './support.js';

const count = (shape) => shape.reduce((a, b) => a * b);
const weight = (shape, change = (value) => value) => ({ shape, data: noise(count(shape), 7).map(change) });

const ROWS = {
  noise: (value) => value,
  'a large mean': (value) => 1000 + value,
  'one sign': (value) => 0.7 + value / 100,
  'a click, a tone and silence': (value, at, length) => (at === 0 ? 9 : at < length / 6 ? value / 10 : 0),
  'a first outlier': (value, at) => (at === 0 ? 1e6 : value),
  'a late outlier': (value, at, length) => (at === length - 1 ? -1e6 : value),
  'a NaN': (value, at, length) => (at === length >> 1 ? Number.NaN : value),
  'an infinity': (value, at) => (at === 1 ? Number.POSITIVE_INFINITY : value),
};

// In each formula, `x` is one row of length `N`, and `w` is a weight of two such rows.
const attention = (queries) =>
  `torch.scaled_dot_product_attention(torch.ones([1, 1, ${queries}, 1], dtype=ops.prim.dtype(x)), torch.view(torch.select(w, 0, 0), [1, 1, -1, 1]), torch.view(x, [1, 1, -1, 1]))`;
const REDUCTIONS = {
  'layer norm': 'torch.layer_norm(x, [N], None, None, 1e-05)',
  'RMS norm': 'torch.rms_norm(x, [N], None, 1e-05)',
  'a linear layer': 'torch.linear(torch.repeat(x, [8, 1]), w, None)',
  softmax: 'torch.softmax(x, 1)',
  'a sum of rows': 'torch.sum(torch.repeat(torch.view(x, [-1, 1]), [1, 2]), [0])',
  'group norm': 'torch.group_norm(torch.transpose(torch.repeat(torch.view(x, [1, -1, 1]), [1, 1, 2]), 1, 2), 1)',
  'attention of one query': attention(1),
  'attention of many': attention(8),
};

function largestError(actual, exact) {
  return exact.data.reduce((most, value, at) => Math.max(most, Math.abs(actual.data[at] - value) || 0), 0);
}

test.each(Object.entries(REDUCTIONS))("%s is about as accurate as PyTorch's, at any length", async (_, formula) => {
  const length = fc.constantFrom(3, 257, 4096, 70_001, 480_000);
  const property = fc.asyncProperty(length, fc.constantFrom(...Object.keys(ROWS)), fc.nat(99), (size, kind, seed) => {
    const line = formula.replace('N]', `${size}]`);
    const body = ['w = self.w', `y = ${line}`, 'x, w = torch.to(x, 7), torch.to(w, 7)', `return [y, ${line}]`];
    const file = scriptFile(body, { w: weight([2, size], (value) => 0.5 + value / 4) });
    const x = tensor(
      noise(size, seed).map((value, at) => ROWS[kind](value, at, size)),
      [1, size],
    );
    return withBothForms({ file }, (optimised, plain) => {
      const [[ours], [theirs, exact]] = [optimised.forwardSync(x), plain.forwardSync(x)];
      expect(ours.data.findIndex((value, at) => Number.isFinite(value) !== Number.isFinite(exact.data[at]))).toBe(-1);
      const scale = exact.data.reduce((most, value) => Math.max(most, Math.abs(value) || 0), 0);
      if (!Number.isFinite(scale)) return;
      // PyTorch's error can be tiny by luck, so the limit has a floor. A sum may cancel, so its floor follows its terms.
      const terms = /linear|sum/.test(formula) ? x.data.reduce((sum, value) => sum + Math.abs(value), 0) / 2 : 0;
      const floor = 2e-6 * Math.max(scale, terms || 0, /attention/.test(formula) ? 1 : 0);
      expect(largestError(ours, exact)).toBeLessThanOrEqual(Math.max(4 * largestError(theirs, exact), floor));
    });
  });
  await check(property, Math.ceil(programRuns / 100));
});

// Every magnitude that a float can have, the ordinary ones closely, and the numbers that are not ordinary.
const MAGNITUDES = [
  ...Array.from({ length: 2770 }, (_, step) => 2 ** (step / 10 - 149)),
  ...Array.from({ length: 11_000 }, (_, step) => step / 100),
  ...[Number.POSITIVE_INFINITY, Number.NaN],
];

test.each([
  ...['exp', 'log', 'log1p', 'sqrt', 'rsqrt', 'erf', 'tanh', 'sigmoid', 'silu', 'mish', 'softplus', 'elu', 'selu']
    .concat('hardswish', 'hardsigmoid', 'leaky_relu', 'relu6', 'gelu')
    .map((name) => `torch.${name}(x)`),
])('%s is within a few units in the last place, for any float', (formula) => {
  const file = scriptFile([`y = ${formula}`, 'x = torch.to(x, 7)', `return [y, ${formula}]`], {});
  const x = tensor(Float32Array.from(MAGNITUDES.flatMap((each) => [each, -each])));
  return withBothForms({ file }, (optimised, plain) => {
    expect(optimised.method('forward').listing()).toContain('libtorch_node::elementwise');
    const [[ours], [theirs, exact]] = [optimised.forwardSync(x), plain.forwardSync(x)];
    const wrong = x.data.filter((input, at) => {
      const [actual, expected] = [ours.data[at], Math.fround(exact.data[at])];
      if (Object.is(actual + 0, expected + 0) || Object.is(actual, theirs.data[at])) return false;
      // GELU is x times a chance, which PyTorch too has only to 1e-7. The input's own rounding moves an exponential.
      const floor = /gelu/.test(formula) ? 1.2e-7 * Math.abs(input) : 1e-35;
      const share = 5e-7 + (/silu/.test(formula) && input < 0 ? -2e-8 * input : 0);
      return !(Math.abs(actual - expected) <= share * Math.abs(expected) + floor);
    });
    expect([...wrong.slice(0, 10)]).toEqual([]);
  });
});

test('a pixel that is NaN or huge changes only the outputs of a convolution whose windows contain it', async () => {
  const odd = fc.constantFrom(Number.NaN, Number.NEGATIVE_INFINITY, -3.4e38, 1e9, -9999, 300, 20);
  const size = fc.integer({ min: 14, max: 23 });
  const pixel = fc.tuple(fc.nat(1), fc.nat(31), fc.nat(13), fc.nat(13));
  const property = fc.asyncProperty(
    odd,
    size,
    size,
    fc.nat(2),
    pixel,
    fc.boolean(),
    (value, height, width, padding, [image, channel, y, x], isBlank) => {
      const body = [`return [torch.relu(torch.conv2d(x, self.w, self.bias, [1, 1], [${padding}, ${padding}]))]`];
      const file = scriptFile(body, { w: weight([40, 32, 3, 3], (each) => each / 16), bias: weight([40]) });
      const input = tensor(
        noise(2 * 32 * height * width, 1).map((each) => (isBlank ? 0 : each)),
        [2, 32, height, width],
      );
      input.data[((image * 32 + channel) * height + y) * width + x] = value;
      return withBothForms({ file }, (optimised, plain) => {
        expectClose(optimised.forwardSync(input), plain.forwardSync(input), { atol: 1e-4, rtol: 1e-4 });
      });
    },
  );
  await check(property, Math.ceil(programRuns / 40));
});

test.each([
  ...[1, 8].flatMap((queries) =>
    [2 ** 58, 2 ** 61].map(
      (keys) =>
        `torch.scaled_dot_product_attention(big([1, 1, ${queries}, 1]), big([1, 1, ${BigInt(keys)}, 1]), big([1, 1, ${BigInt(keys)}, 1]))`,
    ),
  ),
  `torch.linear(big([${2n ** 57n}, 32]), self.w, None)`,
  `torch.layer_norm(big([${2n ** 57n}, 32]), [32], None, None, 1e-05)`,
  `torch.conv2d(big([1, 32, ${2 ** 28}, ${2 ** 29}]), self.taps, None, [1, 1], [1, 1])`,
  `torch.gru(big([${2n ** 57n}, 1, 32]), torch.zeros([1, 1, 32]), [self.gates, self.gates], False, 1, 0., False, False, False)[0]`,
])('%s is an error, and the process lives', async (formula) => {
  const body = [`return [${formula.replaceAll('big(', 'torch.expand(x, ')}]`];
  const file = scriptFile(body, { w: weight([32, 32]), taps: weight([32, 32, 3, 3]), gates: weight([96, 32]) });
  await expect(loadSync(file, { device: 'cpu' }).forward([1])).rejects.toThrow(/memory|overflow/i);
});

test.each([
  [8, 1, 'Expected 4, got 8'],
  [4, 2, 'Expected hidden size'],
])(
  "a traced LSTM, which lacks the module's checks, refuses a width of %i with %i rows of state",
  async (width, rows, message) => {
    const state = `torch.zeros([1, ${rows}, 4])`;
    const body = [
      `return [torch.lstm(x, [${state}, ${state}], [self.gates, self.gates], False, 1, 0., False, False, False)[0]]`,
    ];
    const model = loadSync(scriptFile(body, { gates: weight([16, 4]) }), { device: 'cpu' });
    await expect(model.forward([[Array(width).fill(1)]])).rejects.toThrow(message);
  },
);
