import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ops, runtime, Tensor, tensor } from '../../dist/index.js';
import { generatedFiles } from '../../scripts/operators/generate.js';
import { expectClose, expectError, readAnswers, root, runNode } from '../helpers/index.js';

const { given, ...answers } = readAnswers('ops/calls');
const { x, y, ids } = given;
const half = ops.to(x, 'bfloat16');

test.each(
  Object.entries({
    top: () => x.softmax(-1).topk(2),
    'max of all': () => x.max(),
    'max along': () => x.max(1),
    'max of two': () => x.max(y),
    sum: () => x.sum(1, { keepdim: true }),
    std: () => [x.std(1), x.std(false), ops.std({ input: x, dim: [0], correction: 0 })],
    promotion: () => [
      ids.add(1),
      ids.add(0.5),
      ids.div(2),
      ids.div(2, { rounding_mode: 'floor' }),
      ops.sub(1, x),
      half.mul(3),
    ],
    shapes: () => [x.reshape(3, 2), x.reshape([-1]), x.permute(1, 0), x.unsqueeze(0).squeeze(0), x.slice(1, 1, 3)],
    pieces: () => [x.split(2, 1), x.split([1, 2], 1)],
    joined: () => [ops.cat([x, y], 0), ops.stack([x, y.toArray()], { dim: 2 }), x.pad([1, 0], { value: 9 })],
    made: () => [ops.zeros([2, 3], { dtype: 'float64' }), ops.ones(2, 1), ops.arange(3), ops.arange(0, 1, 0.25)],
    picked: () => [x.index_select(1, [2, 0]), ops.index(x, [[true, false]]), x.where(x.gt(0), y)],
    clamped: () => x.clamp(y.min(), 0.5),
    argmax: () => half.neg().argmax(1),
  }),
)("%s is PyTorch's", (name, call) => expectClose(call(), answers[name]));

test('a call that fits no overload lists them, and one that fits one says where it does not', async () => {
  const code = 'ERR_TORCH_ARGUMENT';
  await expectError(() => x.max('a'), {
    code,
    message: ['the string "a"', 'max(self: Tensor, other: Tensor)', 'keepdim?: bool'],
  });
  await expectError(() => x.topk(1.5), { code, path: 'k' });
  await expectError(() => x.sum({ axis: 1 }), { code, message: 'axis' });
  await expectError(() => ops.zeros([1], { dtype: 'float' }), { code, path: 'dtype' });
  await expectError(() => ops.zeros([1], { device: 'meta' }), { code: 'ERR_TORCH_DEVICE' });
  await expectError(() => x.reshape(4), { code: 'ERR_TORCH_EXECUTION', message: /^reshape: .*size 6/ });
  await expectError(() => Tensor.prototype.sum.call({}), { code });
});

describe.each([10, 300_000])('with %d elements', (length) => {
  const ramp = () => tensor(Float32Array.from({ length }, (_, index) => index));

  test('no argument changes, and no result shares its memory', () => {
    const source = ramp();
    for (const result of [
      source.reshape(-1),
      ops.alias(source),
      ops.dropout(source, 0, false),
      source.add(0),
      ...source.chunk(2),
    ]) {
      expect(result.data.buffer.byteLength).toBe(result.data.byteLength);
      result.data.fill(-1);
    }
    const [mean, variance] = [ramp(), ramp()];
    ops.batch_norm(ops.stack([source, source.add(1)]), null, null, mean, variance, true, 0.5, 1e-5, false);
    for (const each of [source, mean, variance]) expect(each.data).toEqual(ramp().data);

    const flags = tensor(new Uint8Array(length), [length], 'bool');
    flags.data.fill(2);
    expect([flags.sum().item(), flags.data[0]]).toEqual([BigInt(length), 2]);
  });

  test('a part of a buffer and shared memory are read as they are', () => {
    const shared = new Float32Array(new SharedArrayBuffer(4 * length)).fill(2);
    expect(ops.mul(ramp().data.subarray(1), shared.subarray(1)).data.at(-1)).toBe(2 * (length - 1));
  });

  test('empty shows no old memory', () => {
    ramp().add(1);
    expect(ops.empty([length]).any().item()).toBe(false);
  });
});

test('a loop that never yields stays bounded', async () => {
  const { stdout, stderr } = await runNode(`
    let x = torch.ops.ones([4 << 20]);
    const before = process.memoryUsage().rss;
    for (let round = 0; round < 200; round++) x = x.add(1);
    console.log(JSON.stringify([x.data[0], (process.memoryUsage().rss - before) / 2 ** 20, torch.memory().tensors]));`);
  const [value, grownMiB, nativeTensors] = JSON.parse(stdout || '[]');
  expect(value, stderr).toBe(201);
  expect(grownMiB).toBeLessThan(800);
  expect(nativeTensors).toBe(0);
});

test.each(['from_file', 'as_strided', '_unsafe_index', 'set', 'sparse_coo_tensor', 'embedding_bag', 'add_'])(
  '%s is not offered',
  async (name) => {
    expect(Object.keys(ops)).not.toContain(name);
    await expectError(() => ops[name](x), {
      code: 'ERR_TORCH_OPERATOR',
      message: name === 'add_' ? 'ops.add returns' : name,
    });
    expect(ops[`${name}x`]).toBeUndefined();
  },
);

test('arguments that end a Python process are refused', async () => {
  const least = tensor([-(2 ** 31)], [1], 'int32');
  const calls = [
    () => least.div(-1, { rounding_mode: 'trunc' }),
    () => ops.floor_divide(least, -1),
    () => ops.fmod(least, least.mul(0).sub(1)),
    () => ops.lcm(tensor([-(2n ** 63n)]), tensor([3n])),
    () => ops.repeat_interleave(tensor([0n, 1n, -1n]), { output_size: 0 }),
    () => ops.max_pool1d([[0.5]], [2n ** 63n - 1n]),
    () => ops.replication_pad2d(ops.ones([4, 2, 2, 2]), [2n ** 63n - 1n, 2n ** 63n - 1n, 0, 1]),
    () =>
      ops.scaled_dot_product_attention(ops.ones([2, 1, 1]), ops.ones([0, 1, 1]), ops.ones([2, 1, 1]), {
        enable_gqa: true,
      }),
    () => ops.reflection_pad3d(ops.ones([2, 2, 2]), []),
    () =>
      ops.linalg_eigvals([
        [1, Number.NaN],
        [1, 1],
      ]),
  ];
  for (const call of calls) await expectError(call, { code: 'ERR_TORCH_ARGUMENT' });
  // From LibTorch 2.15 on, this has an answer.
  if (runtime().libtorch >= '2.15') return;
  await expectError(() => ops.arange(-1, 0.5, 0.5, { dtype: 'int64' }), { code: 'ERR_TORCH_EXECUTION' });
});

test.runIf(runtime().libtorch.startsWith('2.13'))('the declarations are those of the schemas', () => {
  for (const [path, text] of Object.entries(generatedFiles()))
    expect(readFileSync(join(root, path), 'utf8')).toBe(text);
});
