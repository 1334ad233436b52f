import { readFileSync } from 'node:fs';
import { test } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../../helpers/index.js';
import { archiveOf, archivePath, edited, open, PROGRAM, recordsOf } from './support.js';

const answers = readAnswers('exported/2.13');
const int = (value) => ({ as_int: value });
const named = (name) => ({ as_tensor: { name } });
const meta = (weights) => weights['users.weight'].tensor_meta;

test.each<[string, (parts) => unknown, string | RegExp]>([
  ['a newer schema', ({ program }) => (program.schema_version.major = 9), 'schema 9.20 is newer'],
  ['an older schema', ({ program }) => (program.schema_version.major = 7), 'schema 7.20 is older'],
  [
    'a newer minor schema with something new',
    ({ program, node }) =>
      Object.assign(program.schema_version, { minor: 99 }) && Object.assign(node('relu'), { stream: 1 }),
    /schema 8.99 is newer.*unknown field stream/,
  ],
  ['the layout of 2.8', ({ records }) => (records['data/weights/model.pt'] = 'x'), /older layout.*pickled/],
  [
    'pickled weights',
    ({ weights }) => (weights['users.weight'].use_pickle = true),
    /users.weight is pickled.*run_decompositions\(\{\}\)/,
  ],
  ['big-endian weights', ({ records }) => (records.byteorder = 'big'), 'big-endian'],
  [
    'weights without data',
    ({ weights, records }) => (records[`data/weights/${weights['users.weight'].path_name}`] = ''),
    'users.weight has no data',
  ],
  ['a missing record', ({ weights }) => (weights['users.weight'].path_name = '../x'), 'no record'],
  ['an offset past the end', ({ weights }) => (meta(weights).storage_offset = int(1)), 'outside its record'],
  ['a negative offset', ({ weights }) => (meta(weights).storage_offset = int(-1)), 'outside its record'],
  ['a long stride', ({ weights }) => (meta(weights).strides[0] = int(5)), 'outside its record'],
  ['a stride that overflows', ({ weights }) => (meta(weights).strides[0] = int('LARGEST')), 'outside its record'],
  ['a negative stride', ({ weights }) => (meta(weights).strides[0] = int(-4)), 'outside its record'],
  ['a wider dtype', ({ weights }) => (meta(weights).dtype = 8), 'outside its record'],
  ['a narrower dtype', ({ weights }) => (meta(weights).dtype = 6), 'that the graph expects'],
  ['an unknown dtype', ({ weights }) => (meta(weights).dtype = 77), 'no dtype 77'],
  ['a weight inside a weight', ({ weights }) => (weights['users.weight.x'] = weights['users.weight']), 'is in use'],
  [
    'a value that is never made',
    ({ node }) => (node('relu').inputs[0].arg = named('nowhere')),
    'nowhere is used before',
  ],
  ['an argument of another type', ({ node }) => (node('argmax').inputs[1].arg = { as_string: '1' }), 'for dim'],
  ['a missing argument', ({ node }) => node('linear').inputs.splice(1), 'needs a Tensor for weight'],
  ['a surplus result', ({ node }) => node('relu').outputs.push(named('more')), 'gives 1 results'],
  ['a missing output', ({ graph }) => graph.outputs.pop(), 'does not fit its graph'],
  ['text that is not JSON', ({ records }) => (records[PROGRAM] = '{"a": [1,'), /^The given data is damaged: .*again/],
  ['deep JSON', ({ records }) => (records[PROGRAM] = '['.repeat(1e6)), 'limit of 256 levels'],
  ['too many nodes', ({ graph }) => (graph.nodes = Array(100_001).fill({})), 'limit of 100000 nodes'],
  [
    'an operator that reads files',
    ({ node }) => (node('relu').target = 'torch.ops.aten.from_file.default'),
    'from_file',
  ],
])('%s is refused, with the cause', async (_, change, message) => {
  await expectError(open(edited('ranker', change)), { code: 'ERR_TORCH_MODEL_FILE', message });
});

test.each([
  ['torch.ops.aten.from_the_future.default', /aten::from_the_future.*newer PyTorch/],
  ['torch.ops.higher_order.flex_attention', /flex_attention.*only in Python/],
  ['os.system', 'os.system'],
  // These would take an address, and write a file.
  ['torch.ops.libtorch_node.enter.default', 'libtorch_node::enter'],
  ['torch.ops.aten.save.default', 'aten::save'],
])('the target %s is not run', async (target, message) => {
  const archive = edited('ranker', ({ node }) => Object.assign(node('relu'), { target }));
  await expectError(open(archive), { code: 'ERR_TORCH_OPERATOR', message });
});

test('the layout of PyTorch 2.7 is named', async () => {
  const archive = archiveOf({ 'serialized_exported_program.json': '{}', 'serialized_state_dict.pt': '' });
  await expectError(open(archive), { code: 'ERR_TORCH_MODEL_FILE', message: 'PyTorch 2.7 and before' });
});

test('a newer minor schema with nothing new in it loads', async () => {
  const model = await open(edited('ranker', ({ program }) => Object.assign(program.schema_version, { minor: 21 })));
  expectClose(await model.forward(...answers.ranker.calls[0].args), answers.ranker.calls[0].result);
});

test('a changed bit in a weight is found by its checksum', async () => {
  const bytes = readFileSync(archivePath('ranker'));
  bytes[bytes.indexOf(recordsOf('ranker')['data/weights/weight_0']) + 5] ^= 1;
  await expectError(open(bytes), { code: 'ERR_TORCH_MODEL_FILE', message: 'checksum' });
});

test('a graph that reads a sliced example by its strides is refused', async () => {
  const archive = edited('transposed', ({ graph }) =>
    Object.assign(graph.tensor_values.x, { strides: [int(0), int(1)] }),
  );
  await expectError(open(archive), { code: 'ERR_TORCH_MODEL_FILE', message: 'contiguous example' });
});

test.each(['floordiv', 'mod'])('%s of a size by zero is an error, not the end of the process', async (name) => {
  const model = await open(
    edited('sizes', ({ node }) => Object.assign(node(`_operator.${name}`).inputs[1], { arg: int(0) })),
  );
  await expectError(model.forward([1, 2, 3]), { code: 'ERR_TORCH_EXECUTION', message: 'Division by zero' });
});

function chainOf(operator: string, length: number) {
  return edited('centred', ({ graph }) => {
    const name = (at) => named(at === 0 ? 'x' : at === length ? 'sub' : `v${at}`);
    graph.nodes = Array.from({ length }, (_, at) => ({
      target: `torch.ops.aten.${operator}`,
      inputs: [{ name: 'self', arg: name(at) }],
      outputs: [name(at + 1)],
    }));
  });
}

test('a long chain of operators does not overflow a stack', async () => {
  expectClose(await (await open(chainOf('neg.default', 90_000))).forward([[1, 2, 3]]), tensor([[1, 2, 3]]));
  await expectError(open(chainOf('alias.default', 5000)), {
    code: 'ERR_TORCH_MODEL_FILE',
    message: 'limit of 4096 views',
  });
});

test.each([
  [-2, 'ERR_TORCH_MODEL_FILE'],
  [9, 'ERR_TORCH_EXECUTION'],
])('a Fourier transform along the axis %d reads nothing', async (axis, code) => {
  const archive = edited('operators_decomposed', ({ node }) => {
    node('_fft_r2c').inputs[1].arg.as_ints = [axis];
  });
  const { args } = readAnswers('exported/2.13').operators_decomposed.calls[0];
  await expectError(async () => (await open(archive)).forward(...args), { code });
});
