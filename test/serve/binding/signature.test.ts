import { afterAll, beforeAll, expect, test } from 'vitest';
import { expectClose, readAnswers } from '../../helpers/index.js';
import { expectRefusal, file, floats, input, inputOf, inputsOf, open, outputsOf, start, tensorOf } from '../support.js';

let client: Awaited<ReturnType<typeof open>>;
beforeAll(async () => {
  client = await open(
    ['scorer', 'ranker', 'nested', 'pair', 'plain', 'mixed', 'bright', 'words', 'counter'].map(file),
    { sharedState: true },
  );
});
afterAll(() => client.server.close());

const metadata = async (model) => (await client.send(`/v2/models/${model}`)).json;

test("a traced file's metadata comes from its example", async () => {
  expect(await metadata('scorer')).toEqual({
    name: 'scorer',
    versions: ['1'],
    platform: 'pytorch_libtorch',
    inputs: [{ name: 'x', datatype: 'FP32', shape: [-1, 4] }],
    outputs: [{ name: 'result', datatype: 'FP32', shape: [-1, 3] }],
  });
  const { inputs, outputs } = await metadata('ranker');
  expect(inputs.map(({ name, datatype }) => `${name} ${datatype}`)).toEqual([
    'user INT64',
    'history__values INT64',
    'history__offsets INT64',
    'price FP32',
  ]);
  expect(outputs.map(({ name }) => name)).toEqual(['result[0]', 'result[1]']);
});

test("a scripted file's metadata marks what it assumes", async () => {
  const { inputs, outputs } = await metadata('words');
  expect(inputs).toEqual([
    { name: 'texts', datatype: 'BYTES', shape: [-1] },
    { name: 'suffix', datatype: 'BYTES', shape: [1] },
  ]);
  expect(outputs[1]).toEqual({ name: 'result[1]', datatype: 'FP32', shape: [-1], parameters: { assumed: true } });
});

test("a scripted file's metadata names the keys that its result always has", async () => {
  expect((await metadata('pair')).outputs.map(({ name }) => name)).toEqual(['sum', 'difference']);
});

test('declared tensors are listed and enforced, under a chosen name', async () => {
  const tensors = { x: { dtype: 'int32', shape: [-1, 2] } };
  const { send, infer } = await start({ path: file('echo'), name: 'a/é b', load: { tensors } });
  const name = encodeURIComponent('a/é b');
  expect((await send(`/v2/models/${name}`)).json.inputs).toEqual([{ name: 'x', datatype: 'INT32', shape: [-1, 2] }]);
  expectRefusal(await infer(name, [input('x', 'INT32', [1, 1], [1])]), 400, '"x"', '[-1, 2]');
});

test.each(['x', 'ARGS[0]', 'KWARGS[x]', 'INPUT__0', 'anything__0'])("%s gives PyTorch's answer", async (name) => {
  const { args, result } = readAnswers('serve/scorer')['two rows'];
  expectClose(tensorOf(outputsOf(await client.infer('scorer', [inputOf(name, args[0])]))[0]), result);
});

test("ragged columns bind by key in any order, and concurrent requests each get PyTorch's answer", async () => {
  const cases = Array(10)
    .fill(Object.values(readAnswers('serve/ranker')))
    .flat();
  const replies = await Promise.all(cases.map(({ args }) => client.infer('ranker', inputsOf(args[0]).reverse())));
  expectClose(
    replies.map((reply) => outputsOf(reply).map(tensorOf)),
    cases.map(({ result }) => result),
  );
});

test('a traced file refuses by name what it cannot take', async () => {
  const columns = inputsOf(readAnswers('serve/ranker')['request 0'].args[0]);
  expectRefusal(await client.infer('ranker', columns.slice(1)), 400, '"user"', 'lacks');
  expectRefusal(await client.infer('ranker', [...columns, floats('age', 1)]), 400, '"age"', 'history__values');
  expectRefusal(await client.infer('ranker', [...columns, { ...columns[0], name: 'columns.user' }]), 400, 'already');
  expectRefusal(await client.infer('scorer', [input('x', 'FP64', [1, 4], [1, 2, 3, 4])]), 400, '"x"', 'FP32');
  expectRefusal(await client.infer('scorer', [input('x', 'FP32', [1, 2], [1, 2])]), 400, '"x"', '[-1, 4]');
});

test.each([
  ['paths and keys', ['pair[0]', 'pair[1][0]', 'pair[1][1]', 'k', 'scale']],
  ['full paths', ['pair[0]', 'pair[1][0]', 'pair[1][1]', 'extras["k"]', 'scale']],
  ["Triton's brackets", ['ARGS[0][0]', 'ARGS[0][1][0]', 'KWARGS[pair][1][1]', 'ARGS[1][k]', 'KWARGS[scale]']],
])('nested values bind by %s, and results are flattened in order', async (_, names) => {
  const inputs = names.map((name, index) => floats(name, [1, 10, 100, 1000, 2][index]));
  expect(outputsOf(await client.infer('nested', inputs))).toEqual([
    floats('result[0].k', 1112),
    floats('result[1].low', 111),
    floats('result[1].high', 113),
    input('result[2]', 'INT64', [1], [2]),
  ]);
});

test.each(['__proto__', 'constructor', 'odd key', 'a.b'])('%s is an ordinary key', async (key) => {
  const outputs = [{ name: `RESULT[0][${key}]` }];
  const reply = await client.infer('nested', [floats('pair[0]', 1), floats('pair[1][0]', 2), floats(key, 4)], {
    outputs,
  });
  expect(outputsOf(reply)).toEqual([floats(outputs[0].name, 7)]);
});

test('a gap in a list is refused by its path', async () => {
  const reply = await client.infer('nested', [floats('pair[0]', 1), floats('pair[1][1]', 2), floats('k', 4)]);
  expectRefusal(reply, 400, 'pair[1][0]');
});

test('outputs come as they were asked for', async () => {
  const inputs = [floats('a', 3), floats('b', 1)];
  expect(outputsOf(await client.infer('pair', inputs))).toEqual([floats('sum', 4), floats('difference', 2)]);
  const ask = (...names) => client.infer('pair', inputs, { outputs: names.map((name) => ({ name })) });
  expect(outputsOf(await ask('difference', 'result.sum'))).toEqual([floats('difference', 2), floats('result.sum', 4)]);
  expect(outputsOf(await ask('RESULT[sum]', 'OUTPUT__1'))).toEqual([floats('RESULT[sum]', 4), floats('OUTPUT__1', 2)]);
  expectRefusal(await ask('sum', 'OUTPUT__0'), 400, 'already');
  expectRefusal(await ask('product'), 400, '"product"', 'sum');
});

test('numbers, booleans and lists of them travel as tensors', async () => {
  const inputs = [
    input('count', 'INT32', [1], [5]),
    input('flag', 'BOOL', [], [true]),
    input('weights', 'INT64', [2], [1, 2]),
    input('grid', 'INT64', [2, 2], [1, 2, 3, 4]),
    floats('table[-3]', 9),
  ];
  expect(outputsOf(await client.infer('plain', inputs))).toEqual([
    input('result[0]', 'INT64', [1], [5]),
    input('result[1]', 'BOOL', [1], [false]),
    input('result[2]', 'FP64', [2], [1, 2]),
    input('result[3]', 'INT64', [2, 2], [1, 2, 3, 4]),
    floats('result[4][-3]', 9),
    input('result[5]', 'FP32', [1, 2], [1, 2]),
  ]);
  expectRefusal(await client.infer('plain', inputs.with(0, floats('count', 5))), 400, '"count"', 'FP32');
  expectRefusal(await client.infer('plain', inputs.with(0, input('count', 'INT8', [2], [1, 2]))), 400, 'one element');
  expectRefusal(await client.infer('plain', [input('grid', 'INT8', [2 ** 23, 0], [])]), 413, '"grid"');
});

test('text goes beside tensors in a dict of unions', async () => {
  const reply = await client.infer('mixed', [input('country', 'BYTES', [2], ['Chad', 'Italy']), floats('price', 1, 2)]);
  expect(outputsOf(reply)).toEqual([floats('result', 4, 10)]);
});

test('a list of tensors may come stacked, and then its results have a leading axis', async () => {
  const spots = (shape) => [input('result[0].spots', 'INT64', shape, [0, 2])];
  expect(outputsOf(await client.infer('bright', [floats('images[0]', 1, 0, 1)]))).toEqual(spots([2, 1]));
  expect(outputsOf(await client.infer('bright', [input('images', 'FP32', [1, 3], [1, 0, 1])]))).toEqual(
    spots([1, 2, 1]),
  );
});

test('classification gives the best of each row', async () => {
  const inputs = [input('a', 'INT32', [2, 3], [1, 9, 5, 7, 2, 3]), input('b', 'INT32', [2, 3], Array(6).fill(0))];
  const reply = await client.infer('pair', inputs, { outputs: [{ name: 'sum', parameters: { classification: 2 } }] });
  expect(outputsOf(reply)).toEqual([input('sum', 'BYTES', [2, 2], ['9:1', '5:2', '7:0', '3:2'])]);
});

test('with sharedState, a model with state sees each request once', async () => {
  const replies = await Promise.all([0, 0, 0].map((x) => client.infer('counter', [floats('x', x)])));
  expect(replies.map((reply) => outputsOf(reply)[0].data[0]).sort()).toEqual([1, 2, 3]);
  expect(client.lines.join('\n')).toMatch(/"counter".*keeps state/);
});
