import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { memory } from '../../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../../helpers/index.js';
import {
  echo,
  entries,
  entry,
  expectRefusal,
  file,
  floats,
  input,
  inputsOf,
  open,
  outputsOf,
  rankerConfig,
  start,
  startConfigured,
  tensorOf,
  turns,
  writeTree,
} from '../support.js';

test("a traced dict model with ragged columns gives PyTorch's list, by order", async () => {
  const client = await startConfigured('ranker', rankerConfig);
  const { args, result } = readAnswers('serve/ranker')['request 1'];
  const outputs = outputsOf(await client.infer('m', inputsOf(args[0])));
  expect(outputs.map(({ name }) => name)).toEqual(['click', 'purchase']);
  expectClose(outputs.map(tensorOf), result);
  expectRefusal(await client.infer('m', inputsOf(args[0]), { outputs: [{ name: 'buy' }] }), 400, '"buy"', 'purchase');
  expectRefusal(await client.infer('m', inputsOf(args[0]).slice(1)), 400, '"user"');
});

test.each([
  ['argument names', ['b', 'a'], ['difference', 'sum'], [-2, 4]],
  ['positions', ['p__1', 'q__0'], ['r__1', 's__0'], [-2, 4]],
  ['order', ['p', 'q__values'], ['r', 's'], [4, 2]],
  ['brackets', ['KWARGS[b]', 'ARGS[0]'], ['RESULT[difference]', 'result.sum'], [-2, 4]],
])('binds by %s', async (_, inputs, outputs, expected) => {
  const client = await startConfigured('pair', entries('input', ...inputs) + entries('output', ...outputs));
  const reply = await client.infer('m', [floats(inputs[1], 1), floats(inputs[0], 3)]);
  expect(outputsOf(reply)).toEqual(outputs.map((name, index) => floats(name, expected[index])));
});

test("INPUT__n counts a traced dict's leaves", async () => {
  const { args, result } = readAnswers('serve/ranker')['request 0'];
  const inputs = inputsOf(args[0]).map((each, index) => ({ ...each, name: `INPUT__${index}` }));
  const config = inputs.map(({ name, datatype }) => entry('input', name, '-1', '', datatype)).join('');
  const client = await startConfigured('ranker', config + entry('output', 'OUTPUT__1'));
  expectClose(outputsOf(await client.infer('m', inputs)).map(tensorOf), [result[1]]);
});

test('TYPE_STRING is a List[str] or a str, and an optional input may be left out', async () => {
  const config = `max_batch_size: 4 ${entry('input', 'texts', '1', '', 'STRING')}
    ${entry('input', 'suffix', '1', 'optional: true', 'STRING')}
    ${entry('output', 'loud', '1', 'reshape { shape: [] }', 'STRING')}`;
  const client = await startConfigured('words', config);
  const texts = (...data) => input('texts', 'BYTES', [data.length, 1], data);
  const suffix = input('suffix', 'BYTES', [1, 1], ['?']);
  expect(outputsOf(await client.infer('m', [texts('a', 'b')]))).toEqual([input('loud', 'BYTES', [2, 1], ['a!', 'b!'])]);
  expect(outputsOf(await client.infer('m', [texts('a'), suffix]))[0].data).toEqual(['a?']);
  expectRefusal(await client.infer('m', [texts('a', 'b'), suffix]), 400, '"suffix"', '"texts" has 2');
  expectRefusal(await client.infer('m', [texts(...'abcde')]), 400, '"texts"', 'max_batch_size');
  expectRefusal(await client.infer('m', [input('texts', 'BYTES', [1], ['a'])]), 400, '"texts"', '[-1, 1]');
  expect((await client.send('/v2/models/m')).json.inputs[0]).toEqual({
    name: 'texts',
    datatype: 'BYTES',
    shape: [-1, 1],
  });
});

test('reshape gives an image and its results a leading axis', async () => {
  const config =
    entry('input', 'images[0]', '1, -1', 'reshape { shape: [-1] }') +
    entry('output', 'spots', '1, -1, 1', 'reshape { shape: [-1, 1] }', 'INT64');
  const client = await startConfigured('bright', config);
  const reply = await client.infer('m', [input('images[0]', 'FP32', [1, 3], [1, 0, 1])]);
  expect(outputsOf(reply)).toEqual([input('spots', 'INT64', [1, 2, 1], [0, 2])]);
});

test('classification reads label_filename', async () => {
  const config = entries('input', 'x') + entry('output', 'y', '-1', 'label_filename: "labels.txt"');
  const client = await startConfigured('echo', config, { 'm/labels.txt': '\uFEFFcat\r\ndog\r\n' });
  const reply = await client.infer('m', [floats('x', 0.25, 0.5)], {
    outputs: [{ name: 'y', parameters: { classification: 5 } }],
  });
  expect(outputsOf(reply)).toEqual([input('y', 'BYTES', [2], ['0.5:1:dog', '0.25:0:cat'])]);
});

test('a misspelt output is an error, not another tensor', async () => {
  const client = await startConfigured('pair', entries('output', 'differense', 'sum'));
  expectRefusal(await client.infer('m', [floats('a', 1), floats('b', 1)]), 500, '"differense"', 'difference');
});

test.each([
  ['', 8],
  ['dynamic_batching { max_queue_delay_microseconds: 60000000 }', 2],
])('eight requests with %j take %i model calls', async (batching, calls) => {
  const client = await startConfigured(
    'pair',
    `max_batch_size: 4 ${entry('input', 'a', '1')} ${entry('input', 'b', '1')} ${batching}`,
  );
  const row = (name, value) => input(name, 'FP32', [1, 1], [value]);
  const values = [1, 2, 3, 4, 5, 6, 7, 8];
  const replies = await Promise.all(values.map((value) => client.infer('m', [row('a', value), row('b', 1)])));
  expect(replies.map((reply) => outputsOf(reply)[0].data[0])).toEqual(values.map((value) => value + 1));
  const [stats] = (await client.send('/v2/models/m/stats')).json.model_stats;
  expect(stats).toMatchObject({ name: 'm', version: '1', inference_count: 8, execution_count: calls });
  expect(stats.inference_stats.success.count).toBe(8);
  expect(stats.batch_stats).toMatchObject([{ batch_size: 8 / calls, compute_infer: { count: calls } }]);
});

test('the queue policy times requests out', async () => {
  const policy = (fields) =>
    `max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 60000000 default_queue_policy { ${fields} } }`;
  const fixed = await startConfigured('busy', policy('default_timeout_microseconds: 1000'));
  expectRefusal(await fixed.infer('m', turns(0)), 503, 'timed out');
  const chosen = await startConfigured('busy', policy('allow_timeout_override: true'));
  expectRefusal(await chosen.infer('m', turns(0), { parameters: { timeout: 1000 } }), 503, 'timed out');
});

test('a queue timeout spares a request that is running', async () => {
  const config = 'dynamic_batching { default_queue_policy { default_timeout_microseconds: 1000 } }';
  const client = await startConfigured('busy', config);
  expect(outputsOf(await client.infer('m', turns(2000)))[0].data).toEqual([2000]);
});

test('model_warmup runs before the model is ready, and leaves no state', async () => {
  const warmup = (key, type, source) =>
    `model_warmup { name: "w" count: 2 inputs { key: "${key}" value { data_type: TYPE_${type} dims: 1 ${source} } } }`;
  const client = await startConfigured('counter', warmup('x', 'FP32', 'random_data: true'), {}, { sharedState: true });
  expect((await client.send('/v2/models/m')).json.outputs).toEqual([{ name: 'result', datatype: 'FP32', shape: [-1] }]);
  expect(outputsOf(await client.infer('m', [floats('x', 0)]))[0].data).toEqual([1]);
  const failing = startConfigured('busy', warmup('turns', 'INT8', 'input_data_file: "raw"'), {
    'm/warmup/raw': Buffer.of(255),
  });
  await expectError(failing, { code: 'ERR_TORCH_MODEL_FILE', message: ['warm-up "w"', 'must not be negative'] });
});

test('the config comes back in its JSON form, whatever else it holds', async () => {
  const config = `\uFEFF# comment\r\nbackend: "pytorch" max_batch_size: 8 ${entry('input', 'x', '2')}
    default_model_filename: "other.bin" instance_group [{ count: 2, kind: KIND_CPU }]
    optimization { cuda { graphs: true } } response_cache { enable: true }
    parameters: { key: "DISABLE_OPTIMIZED_EXECUTION" value: { string_value: "true" } }`;
  const client = await start(writeTree({ 'm/1/other.bin': echo, 'm/config.pbtxt': config }));
  expect((await client.send('/v2/models/m/versions/1/config')).json).toMatchObject({
    name: 'm',
    max_batch_size: 8,
    input: [{ name: 'x', data_type: 'TYPE_FP32', dims: [2] }],
    instance_group: [{ count: 2, kind: 'KIND_CPU' }],
    version_policy: { latest: { num_versions: 1 } },
  });
});

test.each([
  ['ranker', rankerConfig + entry('input', 'country', '-1', '', 'STRING'), /"country".*List\[str\]/],
  ['ranker', rankerConfig.replace('"price"', '"prize"'), /"price"/],
  ['ranker', rankerConfig.replace('"click" data_type: TYPE_FP32', '"click" data_type: TYPE_INT8'), /"click".*INT8/],
  ['pair', entries('input', 'a'), /"b"/],
  ['echo', entries('input', 'x', 'y'), /"y"/],
  ['echo', entry('input', 'x', '4', 'reshape { shape: [3] }'), /"x".*reshaped/],
  ['echo', 'backend: "onnxruntime"', /onnxruntime/],
  ['echo', 'backend: "python"', /JavaScript/],
  ['echo', 'sequence_batching {} dynamic_batching {}', /sequence_batching/],
  ['echo', '\nmax_bach_size: 4', /max_bach_size.*line 2/],
  ['echo', 'default_model_filename: "../../good/1/model.pt"', /outside/],
  ['echo', 'default_model_filename: "../config.pbtxt"', /outside/],
  ['echo', 'version_policy { specific { versions: [7] } }', /no version/],
  ['echo', 'instance_group { kind: KIND_GPU gpus: [99] }', /cuda:99/],
  ['echo', entry('output', 'y', '1', 'label_filename: "absent.txt"'), /no such file/],
  ['ranker.pbtxt', '', /./],
])('refuses bad model %#, a %s, and serves the rest', async (model, config, reason) => {
  const folder = writeTree({
    'a b/m/1/model.pt': { model },
    'a b/m/config.pbtxt': config,
    'a b/good/1/model.pt': echo,
  });
  const client = await start(join(folder, 'a b'));
  expect(client.lines.find((line) => line.startsWith('Refused "m"'))).toMatch(reason);
  const [good, refused] = (await client.post('/v2/repository/index')).json;
  expect([good.state, refused.state]).toEqual(['READY', 'UNAVAILABLE']);
  const reply = await client.infer('m', []);
  expectRefusal(reply, 503, reason, refused.reason);
  expect(reply.text).not.toMatch(/libtorch-node-test|b\/m/);
  expect((await client.post('/v2/repository/index', '{"ready":true}')).json).toEqual([good]);
  expect((await client.send('/v2/health/ready')).status).toBe(200);
});

test.each([
  ['', ['10']],
  ['version_policy { latest { num_versions: 2 } }', ['2', '10']],
  ['version_policy { all {} }', ['1', '2', '10']],
  ['version_policy { specific { versions: [1] } }', ['1']],
])('%j serves the versions %j', async (config, versions) => {
  const client = await startConfigured('echo', config, {
    'm/2/model.pt': echo,
    'm/10/model.pt': echo,
    'm/old/model.pt': echo,
  });
  expect((await client.send('/v2/models/m')).json.versions).toEqual(versions);
  expect((await client.infer('m', [floats('x', 1)])).json.model_version).toBe(versions.at(-1));
  expect((await client.infer(`m/versions/${versions[0]}`, [floats('x', 1)])).json.model_version).toBe(versions[0]);
  expectRefusal(await client.infer('m/versions/3', []), 404, '"3"');
});

test('a new version takes over without a lost request, and a broken one does not', async () => {
  const folder = writeTree({ 'm/1/model.pt': echo });
  const client = await start(folder);
  const loaded = memory().models;
  const seen = new Set();
  const callers = Array.from({ length: 8 }, async (_, value) => {
    while (!seen.has('4')) {
      const reply = await client.infer('m', [floats('x', value)]);
      expect(outputsOf(reply)[0].data).toEqual([value]);
      seen.add(reply.json.model_version);
    }
  });
  for (const [version, content] of [
    [2, echo],
    [3, 'broken'],
    [4, echo],
  ]) {
    writeTree({ [`m/${version}/model.pt`]: content }, folder);
    await client.server.reload();
    expect((await client.infer('m', [floats('x', 1)])).json.model_version).toBe(version === 4 ? '4' : '2');
  }
  await Promise.all(callers);
  expect(memory().models).toBe(loaded);
});

test('polling finds new models and drops removed ones', async () => {
  const folder = writeTree({ 'first.pt': echo });
  const client = await start(folder, { pollMs: 10 });
  writeTree({ 'second/1/model.pt': echo }, folder);
  rmSync(join(folder, 'first.pt'));
  const status = async (name) => (await client.send(`/v2/models/${name}/ready`)).status;
  await vi.waitFor(async () => expect([await status('first'), await status('second')]).toEqual([404, 200]), 20_000);
});

test('clients load and unload only when allowed, and only within the repository', async () => {
  const folder = writeTree({ 'inside/m/1/model.pt': echo, 'outside/1/model.pt': echo });
  const control = (client, name, action, body = '') => client.post(`/v2/repository/models/${name}/${action}`, body);
  expectRefusal(await control(await start(join(folder, 'inside')), 'm', 'unload'), 501, '--model-control');

  const client = await start(join(folder, 'inside'), { modelControl: true });
  expect((await control(client, 'm', 'unload', '{"parameters":{"unload_dependents":false}}')).status).toBe(200);
  await client.server.reload();
  expectRefusal(await client.infer('m', []), 404, 'unloaded');
  expect((await control(client, 'm', 'load')).status).toBe(200);
  expect((await client.infer('m', [floats('x', 1)])).status).toBe(200);
  expectRefusal(await control(client, 'm', 'load', '{"parameters":{"config":"{}"}}'), 501, 'config');
  for (const name of ['../outside', join(folder, 'outside'), 'm/../../outside', 'm\0']) {
    expectRefusal(await control(client, encodeURIComponent(name), 'load'), 404);
  }
  writeTree({ 'inside/late/1/model.pt': 'broken' }, folder);
  expect((await client.post('/v2/repository/index')).json).toContainEqual({ name: 'late' });
  expectRefusal(await control(client, 'late', 'load'), 400, '"late"');
});

test('a server with nothing to serve, or a bad file, does not start', async () => {
  const code = 'ERR_TORCH_MODEL_FILE';
  const loaded = memory().models;
  await expectError(open(writeTree({})), { code, message: ['NAME/1/model.pt'] });
  await expectError(open(file('absent')), { code, message: ['absent.pt'] });
  await expectError(open([file('echo'), file('ranker.pbtxt')]), { code, message: ['"ranker"'] });
  await expectError(open([file('echo'), file('echo')]), { code, message: ['both'] });
  await expectError(open(file('echo'), { prot: 1 }), { code: 'ERR_TORCH_ARGUMENT', message: ['port'] });
  await expectError(open([]), { code: 'ERR_TORCH_ARGUMENT', message: ['paths'] });
  expect(memory().models).toBe(loaded);
});

test('a repository that vanishes is still served, and no answer says where it was', async () => {
  const folder = join(writeTree({ 'my models/m/1/model.pt': echo }), 'my models');
  const client = await start(folder);
  rmSync(folder, { recursive: true });
  await expectError(client.server.reload(), { code: 'ERR_TORCH_MODEL_FILE', message: [folder] });
  expectRefusal(await client.post('/v2/repository/index'), 500, /^[^/]*$/);
  expect((await client.infer('m', [floats('x', 1)])).status).toBe(200);
});
