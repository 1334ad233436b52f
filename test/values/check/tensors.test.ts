import { describe, expect, test } from 'vitest';
import { load, loadSync, tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError, modelPath, readAnswers, runNode } from '../../helpers/index.js';

const file = modelPath('values/tensors');
const model = loadSync(file);
const call = (name, ...args) => model.method(name).call(...args);
const code = 'ERR_TORCH_ARGUMENT';

describe('a Tensor parameter takes', () => {
  test.each([
    ['a typed array', Int16Array.of(9, 1, 2).subarray(1), 'int16', [1, 2]],
    ['shared memory', new Int32Array(new SharedArrayBuffer(8)).fill(4), 'int32', [4, 4]],
    ['nested numbers', [[1], [0.5]], 'float32', [[1], [0.5]]],
    ['nested bigints', [[1n, 2n ** 62n]], 'int64', [[1n, 2n ** 62n]]],
    ['booleans', [true, false], 'bool', [true, false]],
    ['an empty array', [], 'float32', []],
  ])('%s', async (_title, value, dtype, contents) => {
    const result = await model.forward(value);
    expect([result.dtype, result.toArray()]).toEqual([dtype, contents]);
  });

  test('a tensor of onnxruntime, and a wrapper of one as transformers.js makes', async () => {
    const { Tensor: OrtTensor } = await import('onnxruntime-node');
    class Wrapper {
      ort_tensor = new OrtTensor('int64', BigInt64Array.of(1n, 2n), [2, 1]);
      get dims() {
        return this.ort_tensor.dims;
      }
      get type() {
        return this.ort_tensor.type;
      }
      get data() {
        return this.ort_tensor.data;
      }
    }
    expectClose(await model.forward(new Wrapper()), tensor([[1n], [2n]]), exact);
    expectClose(await model.forward(new OrtTensor('bool', [true, false], [2])), tensor([true, false]), exact);
    const half = new OrtTensor('float16', Uint16Array.of(0x3c00), []);
    expectClose(await model.forward(half), tensor(1, [], 'float16'), exact);
    await expectError(model.forward(new OrtTensor('string', ['a'], [1])), { code, path: 'x' });
  });
});

describe('a Tensor parameter refuses', () => {
  test.each([
    ['a string', 'hello', 'x', ['Tensor', 'string']],
    ['null', null, 'x', ['Tensor', 'null']],
    [
      'a wrong element',
      [
        [1, 2],
        [3, 'four'],
      ],
      'x[1][1]',
      [],
    ],
    ['a short row', [[1, 2], [3]], 'x[1]', []],
    ['an id that float32 would change', [1, 16777217], 'x[1]', ['16777217']],
    [
      'a look-alike that claims more than it holds',
      { type: 'float32', dims: [1e6], data: new Float32Array(1) },
      'x',
      [],
    ],
  ])('%s', async (_title, value, path, message) => {
    await expectError(model.forward(value), { code, path, message });
  });

  test('a tensor whose buffer was transferred away', async () => {
    const gone = tensor([1, 2, 3]);
    structuredClone(gone.data, { transfer: [gone.data.buffer] });
    await expectError(model.forward(gone), { code, path: 'x' });
  });

  test('a disposed tensor', async () => {
    const gone = tensor([1]);
    gone.dispose();
    await expectError(model.forward(gone), { code: 'ERR_TORCH_DISPOSED', path: 'x' });
  });
});

describe('declarations in `tensors`', () => {
  test('give plain arrays their dtype', async () => {
    const ids = await load(file, { tensors: { x: { dtype: 'int64' } } });
    expectClose(await ids.forward([16777217]), tensor([16777217n]), exact);
    await expectError(ids.forward([0.5]), { code, message: ['0.5', 'int64'] });

    const floats = await load(file, { tensors: { x: { dtype: 'float32' } } });
    expect((await floats.forward([16777217])).item()).toBe(16777216);
  });

  test('check shapes, with -1 for any size', async () => {
    const rows = await load(file, { tensors: { x: { shape: [-1, 2] } } });
    expect((await rows.forward(tensor(new Float32Array(6), [3, 2]))).shape).toEqual([3, 2]);
    await expectError(rows.forward([[1, 2, 3]]), { code, path: 'x', message: [/-1, ?2/, /1, ?3/] });
    await expectError(rows.forward(tensor([[[1, 2]]])), { code, path: 'x' });
  });

  test('apply to one method, with * for any step', async () => {
    const tensors = { 'inputs[*].ids': { dtype: 'int32' }, 'inputs[0]["odd key"]': { dtype: 'float64' } };
    const items = [0, 1].map(() => ({ ids: [1], 'odd key': [1] }));
    const dtypes = (await model.method('nested', { tensors }).call(items)).map((item) =>
      Object.values(item).map(({ dtype }) => dtype),
    );
    expect(dtypes.flat()).toEqual(['int32', 'float64', 'int32', 'float32']);
    expect((await call('nested', items))[0].ids.dtype).toBe('float32');
  });

  test.each([
    ['a path that names no parameter', { y: { dtype: 'int64' } }, ['y']],
    ['a path that does not parse', { 'x[': { dtype: 'int64' } }, ['x[']],
    ['an unknown dtype', { x: { dtype: 'long' } }, ['long']],
    ['a bad shape', { x: { shape: [-2] } }, ['shape']],
  ])('are refused for %s', async (_title, tensors, message) => {
    await expectError(load(file, { tensors }), { code, message });
  });

  test('are not needed for a traced file, which stores its example', async () => {
    const traced = await load(modelPath('values/ranker_traced'));
    const { args, result } = readAnswers('values/ranker_traced')['a batch of 5'];
    const { user, dense } = args[0];
    expectClose(await traced.forward({ dense: dense.toArray(), user: user.toArray().map(Number) }), result);
    await expectError(traced.forward({ dense }), { code, message: ['user'] });
  });
});

// Small and large tensors take different routes across the bridge.
describe.each([4, 2_000_000])('an input of %i floats', (length) => {
  const ones = (buffer = new ArrayBuffer(4 * length)) => new Float32Array(buffer).fill(1);
  const isAll = (data, value) => data.length === length && data.every((item) => item === value);

  test.each([
    ['overwritten', (data) => data.fill(7)],
    ['transferred', (data) => structuredClone(data, { transfer: [data.buffer] }).fill(7)],
  ])('may be %s right after the call', async (_title, spoil) => {
    const [data, made] = [ones(), tensor(ones())];
    const pending = [call('add_in_place', data), call('add_in_place', made)];
    spoil(data);
    spoil(made.data);
    for (const result of await Promise.all(pending)) expect(isAll(result.data, 2)).toBe(true);
  });

  test('may be shrunk or disposed right after the call', async () => {
    const [buffer, made] = [new ArrayBuffer(4 * length, { maxByteLength: 4 * length }), tensor(ones())];
    const pending = [call('add_in_place', ones(buffer)), call('add_in_place', made)];
    buffer.resize(0);
    made.dispose();
    for (const result of await Promise.all(pending)) expect(isAll(result.data, 2)).toBe(true);
  });

  test('is not changed by the model, even when it is an earlier result', async () => {
    for (const input of [ones(), tensor(ones()), await model.forward(ones())]) {
      await call('add_in_place', input);
      model.method('add_in_place').callSync(input);
      expect(isAll(input.data ?? input, 1)).toBe(true);
    }
  });

  test('shares no memory with the result', () => {
    const input = tensor(ones());
    model.forwardSync(input).data.fill(7);
    expect(isAll(input.data, 1)).toBe(true);
  });

  test('is read with the edits made to its data', async () => {
    const result = await model.forward(ones());
    result.data.fill(5);
    expect(isAll((await call('add_in_place', result)).data, 6)).toBe(true);
  });

  test('gives results that outlive each other', async () => {
    const [first, second] = await call('twice', ones());
    first.data.fill(7);
    first.dispose();
    expect(isAll(second.data, 2)).toBe(true);
  });
});

test('views come back dense and row-major', async () => {
  const { column, transposed } = await call('views', tensor([...Array(12).keys()], [3, 4]));
  expect([...column.data]).toEqual([1, 5, 9]);
  expect([...transposed.data]).toEqual([0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]);
});

test('a result over 2 GiB arrives whole', async () => {
  const { stdout, stderr } = await runNode(`
    const model = await torch.load(modelPath('values/tensors'));
    const { shape, data } = await model.method('marked_bytes').call(2 ** 31 + 5);
    console.log(shape[0], data.length, data[0], data[2 ** 31], data.at(-1));`);
  expect(stdout, stderr).toBe('2147483653 2147483653 1 0 2\n');
});
