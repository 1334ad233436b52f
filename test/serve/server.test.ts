import { request } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { addon } from '../../dist/bridge/addon.js';
import { withoutPaths } from '../../dist/serve/protocol/errors.js';
import { expectError, runNode } from '../helpers/index.js';
import { expectRefusal, file, floats, open, start, turns, until, writeTree } from './support.js';

/** Requests wait in the queue until four rows are there. */
const holding = (rest = {}) => ({ batch: { maxDelayMs: 60_000, maxBatchSize: 4, ...rest } });

test('answers every route', async () => {
  const { send, post, url } = await start(file('echo'));
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const models = ['', '/ready', '/config', '/stats'].flatMap((end) => [
    `models/echo${end}`,
    `models/%65cho/versions/1${end}`,
  ]);
  for (const path of ['health/live', 'health/ready?probe=1', '', 'models/stats', ...models]) {
    expect((await send(`/v2/${path}`)).status, path).toBe(200);
  }
  const { json, headers } = await send('/v2');
  expect(json).toEqual({
    name: 'libtorch-node',
    version: expect.any(String),
    extensions: expect.arrayContaining(['binary_tensor_data']),
  });
  expect(headers.get('keep-alive')).toBe('timeout=620');
  for (const path of ['/', '/v2/nothing', '/v2/models/other', '/v2/models/other/ready', '/v2/models/echo/versions/2']) {
    expectRefusal(await send(path), 404);
  }
  for (const path of [
    'systemsharedmemory/status',
    'cudasharedmemory/region/a/register',
    'trace/setting',
    'logging',
    'models/echo/trace/setting',
  ]) {
    expectRefusal(await post(`/v2/${path}`), 501);
  }
  expectRefusal(await send('/v2/models/%zz'), 400, 'percent');
  const wrong = await send('/v2/models/echo/infer');
  expectRefusal(wrong, 405);
  expect(wrong.headers.get('allow')).toBe('POST');
});

test('a model that throws gives 500 with no path, and the log has the rest', async () => {
  const client = await start(file('busy'));
  const reply = await client.infer('busy', turns(-1));
  expectRefusal(reply, 500, 'must not be negative');
  expect(reply.text).not.toMatch(/\.py|home/);
  expect(client.lines.at(-1)).toContain('busy.py');
});

test.each([
  ['at /a/b.cpp:12, and C:\\x\\y.h', 'at <path>:12, and <path>'],
  ['File "code/__torch__/m.py", open \'/a b/c\'', 'File "<path>", open <path>'],
  ['a / b and/or 1/2', 'a / b and/or 1/2'],
])('hides the paths in %j', (message, hidden) => {
  expect(withoutPaths(message)).toBe(hidden);
});

test('a token guards all but the health routes', async () => {
  const { send, post, infer } = await start(file('echo'), { token: 'sesame' });
  for (const path of ['health/live', 'health/ready', 'models/echo/ready'])
    expect((await send(`/v2/${path}`)).status).toBe(200);
  for (const path of ['/v2', '/metrics', '/v2/models/echo', '/v2/models/other', '/other'])
    expectRefusal(await send(path), 401);
  expectRefusal(await infer('echo', [floats('x', 1)]), 401);
  expectRefusal(await send('/v2/models/echo/versions/2/ready'), 404, /^Not ready\.$/);
  const index = (authorization) => post('/v2/repository/index', '', { authorization });
  for (const wrong of ['Bearer sesam', 'Bearer ', 'Basic sesame', 'sesame']) expectRefusal(await index(wrong), 401);
  expect((await index('bearer sesame')).status).toBe(200);
});

test('metrics count requests, and escape names', async () => {
  const client = await start({ path: file('echo'), name: 'a"b' });
  await client.infer('a%22b', [floats('x', 1)]);
  await client.infer('a%22b', []);
  await client.infer('stranger', []);
  const { text } = await client.send('/metrics');
  const labels = 'model="a\\"b",version="1"';
  expect(text).toContain(`libtorch_node_requests_total{${labels},code="200"} 1`);
  expect(text).toContain(`libtorch_node_requests_total{${labels},code="400"} 1`);
  expect(text).toContain(`libtorch_node_model_calls_total{${labels}} 1`);
  expect(text).toContain(`libtorch_node_request_duration_seconds_count{${labels}} 1`);
  expect(text).not.toContain('stranger');
});

test('a client that leaves takes its request out of the queue', async () => {
  const client = await start(file('busy'), holding());
  const controller = new AbortController();
  const init = { method: 'POST', body: JSON.stringify({ inputs: turns(-1) }), signal: controller.signal };
  const left = client.send('/v2/models/busy/infer', init).catch((error) => error.name);
  await until(() => client.metric('queued_requests'), 1);
  controller.abort();
  expect(await left).toBe('AbortError');
  await until(() => client.metric('requests_total{model="busy",version="1",code="499"}'), 1);
  expect([await client.metric('queued_requests'), await client.metric('model_calls_total')]).toEqual([0, 0]);
});

test('a full queue gives 503, and what it holds is answered', async () => {
  const client = await start(file('busy'), { batch: { maxDelayMs: 1500, maxQueueSize: 2 } });
  const replies = await Promise.all([1, 1, 1, 1, 1].map((count) => client.infer('busy', turns(count))));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, 503, 503, 503]);
  expect(replies.find(({ status }) => status === 503).headers.get('retry-after')).toBe('1');
});

test('bodies in flight are bounded, and a client that leaves frees its share', async () => {
  const client = await start(file('echo'), { maxBodyBytes: 1000, maxPendingBytes: 1000 });
  const slow = request(`${client.url}/v2/models/echo/infer`, { method: 'POST' }).on('error', () => {});
  slow.write(' '.repeat(990));
  const status = async () => (await client.infer('echo', [floats('x', 1)])).status;
  await vi.waitFor(async () => {
    slow.write('');
    expect(await status()).toBe(503);
  });
  slow.destroy();
  await until(status, 200);
});

test('is live but not ready until every model is warm', async () => {
  const probe = await start(file('echo'));
  const { port } = new URL(probe.url);
  await expectError(open(file('echo'), { port: Number(port) }), { code: 'ERR_TORCH_ARGUMENT', message: [port] });
  await probe.server.close();

  const sample = 'inputs { key: "turns" value { data_type: TYPE_INT16 dims: 1 input_data_file: "turns" } }';
  const files = {
    'm/1/model.pt': { model: 'busy' },
    'm/warmup/turns': Buffer.of(0, 64),
    'm/config.pbtxt': `model_warmup { ${sample} }`,
  };
  const starting = start(writeTree(files), { port: Number(port) });
  const statuses = () =>
    Promise.all(
      ['health/live', 'health/ready', 'models/m/ready'].map(async (path) => (await probe.send(`/v2/${path}`)).status),
    );
  await until(async () => `${await statuses()}`, '200,503,503');
  await starting;
  expect(await statuses()).toEqual([200, 200, 200]);
});

test('is not ready once its device is lost', async () => {
  const client = await start(file('echo'), { load: { device: 'cpu' } });
  const lost = vi.spyOn(addon(), 'lostDevices').mockReturnValue(['cpu']);
  onTestFinished(() => lost.mockRestore());
  for (const path of ['health/live', 'health/ready', 'models/echo/ready'])
    expectRefusal(await client.send(`/v2/${path}`), 503, 'Restart');
  expect(await client.metric('model_ready')).toBe(0);
});

test('close answers what is queued, or cuts it off after drainMs', async () => {
  const patient = await start(file('busy'), holding({ maxDelayMs: 500 }));
  const hasty = await start(file('busy'), { ...holding(), drainMs: 10 });
  const cut = hasty.infer('busy', turns(1)).catch(() => 'cut');
  await until(() => hasty.metric('queued_requests'), 1);
  const answered = patient.infer('busy', turns(1));
  await until(async () => (await patient.metric('queued_requests')) + (await patient.metric('model_calls_total')), 1);
  await Promise.all([patient.server.close(), hasty.server.close()]);
  expect([(await answered).status, await cut]).toEqual([200, 'cut']);
});

test('the main package loads none of the server, and both module forms export it', async () => {
  const { stdout } = await runNode(`
    console.log(Object.keys(require.cache).filter((name) => /dist.serve|prom-client|protobufjs|grpc|opentelemetry/.test(name)).length);
    console.log(Object.keys(require('libtorch-node/serve')).join(), Object.keys(await import('libtorch-node/serve')).join());`);
  expect(stdout).toBe('0\ncreateHandler,serve createHandler,serve\n');
});
