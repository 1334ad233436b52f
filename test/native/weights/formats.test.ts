// Compares the kernels of each format of weights with the plain path.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { load, loadSync, ops, tensor } from '../../../dist/index.js';
import { noise } from '../../fuzz/programs.js';
import { check } from '../../fuzz/support.js';
import { exact, expectClose, expectError, formatsOf, modelPath, runNode } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

const LINEAR = 'return [torch.linear(x, self.w)]';
const layerFile = (w, line = LINEAR) => scriptFile([line], { w: { shape: [...w.shape], data: w.data } });
// The ids depend on `x`, or the lookup would be folded.
const lookUp = (rows) => `torch.embedding(self.w, torch.remainder(torch.arange(40 + torch.size(x, 0)) * 97, ${rows}))`;
const random = (shape, seed) =>
  tensor(
    noise(
      shape.reduce((a, b) => a * b),
      seed,
    ),
    shape,
  );
const open = (file, options = {}) => loadSync(file, { device: 'cpu', ...options });

const sizes = fc.record({
  rows: fc.integer({ min: 1, max: 20 }),
  inputs: fc.oneof(fc.integer({ min: 1, max: 200 }), fc.integer({ min: 380, max: 900 })),
  outputs: fc.integer({ min: 8, max: 150 }),
  seed: fc.nat(1000),
});

function expectRowsApart(model, x, together) {
  for (let row = 0; row < x.shape[0]; row++)
    expectClose(model.forwardSync(x.narrow(0, row, 1))[0], together.narrow(0, row, 1), exact);
}

describe.each(['bfloat16', 'float16'])('a weight that %s holds', (dtype) => {
  // The factors reach float16's subnormal numbers.
  const narrow = (shape, seed) =>
    random(shape, seed)
      .mul(ops.exp(random(shape, seed + 1).mul(6)))
      .mul(2 ** -8)
      .to({ dtype })
      .then((half) => half.to({ dtype: 'float32' }));

  test('is stored so, and gives the very bits that float32 gives', async () => {
    const property = fc.asyncProperty(sizes, async ({ rows, inputs, outputs, seed }) => {
      const w = await narrow([outputs, inputs], seed);
      // One more row, which needs all 32 bits, keeps the whole weight in float32.
      await using wide = open(layerFile(ops.cat([w, random([1, inputs], seed + 2)])));
      await using model = open(layerFile(w));
      expect([formatsOf(model), formatsOf(wide)]).toEqual([[dtype], []]);
      const x = random([rows, inputs], seed + 3);
      const [actual] = model.forwardSync(x);
      expectClose(actual, wide.forwardSync(x)[0].narrow(1, 0, outputs), exact);
      expectRowsApart(model, x, actual);
      expectClose(model.attribute('w'), w, exact);
    });
    await check(property, 40);
  });

  test.each([
    ['an embedding', [300, 37], lookUp(300)],
    ['a convolution', [33, 7, 3, 3], 'torch.conv2d(x, self.w, None, [1, 1], [1, 1])'],
    ['a grouped convolution of one pixel', [70, 1, 1, 1], 'torch.conv2d(x[:, :, :1, :1], self.w, None, 1, 0, 1, 7)'],
  ])('serves %s', async (_, shape, expression) => {
    const file = layerFile(await narrow(shape, 1), `return [${expression}]`);
    const x = random([1, 7, 6, 5], 2);
    expectClose(open(file).forwardSync(x), open(file, { optimize: false }).forwardSync(x), { atol: 1e-5, rtol: 1e-5 });
  });

  test('stays in float32 if only its last number needs that', async () => {
    const w = await narrow([1500, 300], 1);
    w.data.fill(Math.PI, -1);
    const model = open(layerFile(w));
    expect(formatsOf(model)).toEqual([]);
    expectClose(model.attribute('w'), w, exact);
  });
});

describe.each([
  ['int8', 254],
  ['int4', 15],
])("quantize: '%s'", (quantize, steps) => {
  const lengthOf = (x, axis) => ops.linalg_vector_norm(x, 2, [axis], true);

  test('stays within the rounding of weights and inputs, and a row never depends on the others', async () => {
    const property = fc.asyncProperty(sizes, fc.constantFrom(1, 30, 1e6), async (shape, outlier) => {
      const { rows, inputs, outputs, seed } = shape;
      // Only a weight of 16 KiB is freed, and then reads as what it was rounded to.
      const w = random([Math.max(outputs, Math.ceil(4096 / inputs)), inputs], seed);
      await using model = open(layerFile(w), { quantize });
      expect(formatsOf(model)).toEqual([quantize]);
      // The rows have very different magnitudes. One scale for the whole batch would round the small ones to zero.
      const factors = tensor(
        Array.from({ length: rows }, (_, row) => 10 ** ((row % 4) * 3)),
        [rows, 1],
        'float32',
      );
      const ordinary = random([rows, inputs], seed + 1).mul(factors);
      const at = (row) => row * inputs + ((row * 37 + seed) % inputs);
      const x = ordinary.mul(1);
      for (let row = 0; row < rows && inputs >= 64; row += 2) x.data[at(row)] *= outlier;
      const [actual] = model.forwardSync(x);
      expectRowsApart(model, x, actual);

      // The weights span 2, and refitting may move one by up to a whole step.
      const rounded = model.attribute('w');
      expectClose(rounded, w, { atol: 2 / steps, rtol: 0 });
      // A step is a 127th of a pair of ordinary inputs at most, whatever the outlier, and a row's errors add up as random
      // numbers do. A mild outlier may stay in its block.
      const error = actual.sub(x.matmul(rounded.transpose(0, 1))).abs();
      const allowed = factors.mul((6 * 2 * inputs ** 0.5) / 127).add(lengthOf(x, 1).mul(1e-6));
      expect(error.div(allowed).max().item()).toBeLessThan(1);
    });
    await check(property, 40);
  });

  test('merges calls, each with the answer that it gets alone', async () => {
    const model = await load(layerFile(random([48, 64], 1)), { quantize });
    const requests = [1, 2, 3, 4].map((seed) => [random([1, 64], seed).mul(10 ** seed)]);
    expect(await model.explainBatching(requests)).toContain('Layers: 4 of 4 runs were shared');
    expectClose(
      await model.batch(requests),
      requests.map(([x]) => model.forwardSync(x)),
      exact,
    );
  });

  test('cannot overflow on inputs and weights that are all at their largest', () => {
    const [x, w] = [ops.ones([7, 256]), ops.ones([20, 256])];
    for (const sign of [1, -1]) {
      const [actual] = open(layerFile(w), { quantize }).forwardSync(x.mul(sign));
      expectClose(actual, ops.full([7, 20], 256.0 * sign, { dtype: 'float32' }), { rtol: 1 / 64 });
    }
  });

  test.each([Number.NaN, Number.POSITIVE_INFINITY])('does not turn %s into a number', (value) => {
    const spoil = (shape) => tensor(random(shape, 1).data.fill(value, 5, 6), shape);
    const run = (w, x) => open(layerFile(w), { quantize }).forwardSync(x)[0].toArray();
    const [spoilt, clean] = run(random([48, 64], 1), spoil([2, 64]));
    expect([spoilt.filter(Number.isFinite), clean.every(Number.isFinite)]).toEqual([[], true]);
    const [byColumn] = run(spoil([48, 64]), random([1, 64], 2));
    expect(byColumn.map(Number.isFinite)).toEqual(byColumn.map((_, column) => column > 0));
  });

  test('rounds a table once, in int8, for the embedding and the output layer that share it', () => {
    const w = random([200, 40], 1);
    const model = open(layerFile(w, `return [${lookUp(200)}, torch.linear(x, self.w)]`), { quantize });
    expect(formatsOf(model)).toEqual(['int8', 'int8']);
    const ids = ops.remainder(ops.arange(41).mul(97), 200);
    expectClose(model.forwardSync(random([1, 40], 2))[0], ops.embedding(model.attribute('w'), ids), exact);
  });

  test('does not round a weight again that was read before the method is compiled again', () => {
    const w = random([100, 128], 1);
    const body = ['return [torch.mul(torch.linear(x, self.w), self.factor)]'];
    const model = open(scriptFile(body, { w: { shape: [...w.shape], data: w.data }, factor: 1 }), { quantize });
    const before = model.forwardSync(random([2, 128], 2));
    model.attribute('w');
    model.setAttribute('factor', 1);
    expectClose(model.forwardSync(random([2, 128], 2)), before, exact);
  });

  // A processor without AVX-512 runs the same kernels twice.
  test.runIf(process.arch === 'x64')('gives the same bits with AVX2 as with the best kernels', async () => {
    const file = layerFile(random([70, 150], 1)).toString('base64');
    const source = `
      const model = torch.loadSync(Buffer.from('${file}', 'base64'), { quantize: '${quantize}' });
      const x = torch.tensor(Float32Array.from({ length: 1050 }, (_, at) => Math.tan(at)), [7, 150]);
      console.log(model.forwardSync(x)[0].data.join());`;
    const [best, avx2] = await Promise.all(
      [{}, { ATEN_CPU_CAPABILITY: 'avx2' }].map((env) => runNode(source, { env })),
    );
    expect(best.stdout.split(',')).toHaveLength(7 * 70);
    expect(avx2.stdout).toBe(best.stdout);
  });
});

test('a method with no layer to quantise says so', async () => {
  const { stderr } = await runNode(`await torch.load(modelPath('state/accumulator'), { quantize: 'int8' });`);
  expect(stderr).toContain('TORCH_NOT_QUANTIZED');
});

test.each([{ optimize: false }, { dtype: 'bfloat16' }, { grad: true }])('quantize is refused with %o', (options) =>
  expectError(load(modelPath('passes/linears'), { quantize: 'int8', ...options }), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['quantize'],
  }),
);
