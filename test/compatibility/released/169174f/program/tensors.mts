// From tensors.md.
import assert from 'node:assert/strict';
import { flatten, imageTensor, ops, type Tensor, tensor, unflatten } from 'libtorch-node';

const x: Tensor<'float32'> = tensor([[0.5, 2, -1]]);
const values: Float32Array = x.data;
assert.deepEqual([x.dtype, x.shape, x.device, values[1], x.toArray()], ['float32', [1, 3], 'cpu', 2, [[0.5, 2, -1]]]);
assert.deepEqual(x.toJSON(), { dtype: 'float32', shape: [1, 3], data: [0.5, 2, -1] });
const id: bigint = tensor([7], [], 'int64').item();
assert.equal(id, 7n);

const dtypes = [
  'float32', 'float64', 'float16', 'bfloat16', 'int8', 'int16', 'int32', 'int64', 'uint8', 'uint16', 'uint32', 'uint64',
  'bool', 'complex64', 'complex128',
] as const;
for (const dtype of dtypes) assert.equal((await tensor([1]).to({ device: 'cpu', dtype })).dtype, dtype);
assert.deepEqual((await tensor([1]).to({ dtype: 'complex64' })).item(), { re: 1, im: 0 });
tensor([1]).dispose();
tensor([1])[Symbol.dispose]();

const [scores, labels] = x.softmax(-1).topk(2);
assert.deepEqual([scores.shape, labels.toArray()], [[1, 2], [[1n, 0n]]]);
const [largest, index] = x.max(1);
assert.deepEqual([largest.item(), index.item()], [2, 1n]);
const made = [
  ops.cat([x, x], 0), ops.cat([x, x], { dim: 0 }), ops.zeros([2, 3], { dtype: 'float64' }), ops.full([2], 1),
  x.slice(1, 1, 3), x.select(0, 0), x.pad([0, 2]),
];
assert.deepEqual(made.map(({ shape }) => shape), [[2, 3], [2, 3], [2, 3], [2], [1, 2], [3], [1, 5]]);

const methods = [
  'add', 'sub', 'mul', 'div', 'pow', 'neg', 'abs', 'matmul', 'clamp', 'ceil', 'floor', 'round',
  'exp', 'log', 'sqrt', 'rsqrt', 'sin', 'cos', 'tanh', 'sigmoid', 'relu', 'softmax', 'log_softmax',
  'sum', 'prod', 'mean', 'std', 'var', 'norm', 'logsumexp', 'cumsum', 'max', 'min', 'amax', 'amin', 'all', 'any',
  'argmax', 'argmin', 'topk', 'sort', 'argsort',
  'eq', 'ne', 'lt', 'le', 'gt', 'ge', 'isnan', 'isfinite', 'logical_and', 'logical_or', 'logical_not', 'where',
  'slice', 'select', 'narrow', 'gather', 'index_select', 'masked_select', 'masked_fill', 'nonzero', 'split', 'chunk', 'unbind',
  'reshape', 'view', 'flatten', 'unflatten', 'squeeze', 'unsqueeze', 'transpose', 't', 'permute', 'flip', 'expand', 'repeat',
  'pad', 'clone',
] as const;
assert.deepEqual(methods.filter((name) => typeof x[name] !== 'function' || typeof ops[name] !== 'function'), []);

const image = imageTensor(Uint8Array.of(3, 5, 7), {
  width: 1, height: 1, channels: 3, scale: 1, mean: [1, 1, 1], std: [2, 2, 2], order: 'bgr', batch: true,
});
assert.deepEqual([image.shape, [...image.data]], [[1, 3, 1, 1], [3, 2, 1]]);

const tree = { image, boxes: [tensor([0, 0, 1, 1])], label: 'red' };
const { leaves, structure } = flatten(tree);
assert.deepEqual(unflatten(structure, leaves), tree);
