import { describe, expect, test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError, modelPath, readAnswers, runNode } from '../../helpers/index.js';

const open = (name, options = {}) => loadSync(modelPath(`passes/${name}`), { device: 'cpu', ...options });
const close = { atol: 2e-6, rtol: 2e-6 };

/** For each fused node of a method, the operators that it replaced. */
function fused(model, method) {
  const nodes = model
    .method(method)
    .listing()
    .matchAll(/libtorch_node::\w+\[name="([^"]*)"/g);
  return [...nodes].map(([, steps]) => steps);
}

describe.each(['linears', 'convolutions', 'convolutions_traced', 'attention'])('%s', (name) => {
  const [optimised, plain] = [open(name), open(name, { optimize: false })];

  test.each(Object.entries(readAnswers(`passes/${name}`)))("gives PyTorch's answer: %s", async (_, call) => {
    expectClose(await optimised.method(call.method).call(...call.args), call.result, close);
  });

  test('is left alone with optimize: false or grad: true', () => {
    expect(fused(plain, 'forward')).toEqual([]);
    expect(fused(open(name, { grad: true }), 'forward')).toEqual([]);
  });
});

describe('packing linear layers', () => {
  const model = open('linears');

  test.each([
    ['forward', ['linear']],
    ['relu', ['linear relu_']],
    ['gelu', ['linear gelu']],
    ['residual', ['linear add relu']],
    ['residual_in_place', ['linear add_']],
    ['transposed', ['matmul addmm']],
    ['tanh_gelu', ['linear gelu']],
  ])('fuses %s', (method, nodes) => expect(fused(model, method)).toEqual(nodes));

  test.each(['scaled_residual', 'used_twice', 'input_changed'])('fuses nothing more in %s', (method) => {
    expect(fused(model, method)).toContain('linear');
  });

  test.each(['given_weight', 'doubles'])('does not pack %s', (method) => expect(fused(model, method)).toEqual([]));

  test("fails with PyTorch's message for an input that does not fit", async () => {
    await expectError(model.forward([[1, 2]]), { code: 'ERR_TORCH_EXECUTION', message: ['cannot be multiplied'] });
    await expectError(model.forward(tensor(Array(9).fill(1n))), { code: 'ERR_TORCH_EXECUTION', message: ['dtype'] });
  });

  // Every arm64 CPU has NEON, so the kernels apply there at LibTorch's lowest capability too.
  const packsByCapability = process.arch === 'arm64' ? { default: true } : { avx2: true, default: false };
  test.each(Object.entries(packsByCapability))(
    "gives PyTorch's answers on a CPU with %s",
    async (capability, packs) => {
      const { args, result } = readAnswers('passes/linears').gelu;
      const run = await runNode(
        `const gelu = torch.loadSync(modelPath('passes/linears'), { device: 'cpu' }).method('gelu');
      const { data, shape } = ${JSON.stringify(args[0])};
      console.log(JSON.stringify([gelu.listing().includes('libtorch_node::'), gelu.callSync(torch.tensor(data, shape, 'float32'))]));`,
        { env: { ATEN_CPU_CAPABILITY: capability } },
      );
      const [packed, { data, shape }] = JSON.parse(run.stdout);
      expect(packed).toBe(packs);
      expectClose(tensor(data, shape, 'float32'), result, close);
    },
  );
});

test('attention is fused unless its softmax has another user or another axis', () => {
  const model = open('attention');
  expect(fused(model, 'forward')).toContain('matmul div add softmax matmul');
  for (const method of ['with_weights', 'other_axis']) expect(fused(model, method).join()).not.toContain('softmax');
});

describe('freezing', () => {
  test('turns weights into constants', () => {
    expect(open('linears').method('doubles').listing()).not.toContain('GetAttr');
  });

  test('skips a weight that is written through another attribute', async () => {
    const model = open('learner');
    expect(fused(model, 'forward')).toEqual([]);
    for (const { args, result } of readAnswers('passes/learner').steps)
      expectClose(await model.forward(...args), result, close);
  });
});

test('a check for gradients is folded unless the method asks for them', () => {
  const model = open('linears');
  expect(model.method('checks_gradient').listing()).not.toContain('prim::requires_grad');
  expect(model.method('asks_gradient').listing()).toContain('prim::requires_grad');
});

test('arithmetic with a constant number becomes a loop that gives the same bits', () => {
  const model = open('linears');
  const { args, result } = readAnswers('passes/linears').arithmetic;
  expect(fused(model, 'arithmetic')).toEqual(['add mul sub div']);
  expectClose(model.method('arithmetic').callSync(...args), result, exact);
});

test('dropout is removed only in evaluation mode', () => {
  const model = open('linears');
  expect(model.method('residual').listing()).not.toContain('dropout');
  expect(model.method('noisy').listing()).toContain('aten::dropout');
  expectClose(model.method('noisy').callSync([3], false), tensor([3]), exact);
});

describe('packing convolutions', () => {
  const model = open('convolutions');

  test('folds the batch norm and the addition', () => {
    const network = (name) => [`${name} batch_norm relu_`, `${name} add_ relu_`, 'linear'];
    expect(fused(model, 'forward')).toEqual(network('conv2d'));
    expect(fused(open('convolutions_traced'), 'forward')).toEqual(network('_convolution'));
  });

  test("does not fold a norm of the batch's own statistics", () => {
    expect(model.method('batch_statistics').listing()).toContain('aten::batch_norm');
  });

  test.each(['written_through_view', 'strides'])('restores the row-major layout for %s', (method) => {
    expect(fused(model, method)).toEqual(['conv2d']);
  });

  test('packs a transposed convolution, but not a weight that is an argument', () => {
    expect([fused(model, 'transposed'), fused(model, 'given_weight')]).toEqual([['conv_transpose2d'], []]);
  });

  test("fails with PyTorch's message for an input that does not fit", async () => {
    const plain = model.method('plain');
    const zeros = (...shape) => tensor(new Float32Array(shape.reduce((a, b) => a * b)), shape);
    await expectError(plain.call(zeros(1, 2, 4, 4)), { code: 'ERR_TORCH_EXECUTION', message: ['3 channels'] });
    await expectError(plain.call(zeros(1, 3, 4, 2)), { code: 'ERR_TORCH_EXECUTION', message: ['Kernel size'] });
  });
});
