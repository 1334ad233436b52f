import { once } from 'node:events';
import { createServer } from 'node:http';
import express from 'express';
import fastify from 'fastify';
import { expect, onTestFinished, test } from 'vitest';
import { createHandler } from '../../../dist/serve/index.js';
import { clientOf, expectRefusal, file, floats, input, outputsOf, turns, turnsFor, until } from '../support.js';

async function mounted(listen, options = {}, model = 'echo') {
  const lines: string[] = [];
  const handler = await createHandler(file(model), { log: (line) => lines.push(line), ...options });
  const server = await listen(handler);
  if (!server.listening) await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => handler.close().then(() => server.close().closeAllConnections()));
  return { handler, lines, url: `http://127.0.0.1:${server.address().port}` };
}

async function listening(app) {
  await app.listen({ port: 0, host: '127.0.0.1' });
  return app.server;
}

const FRAMEWORKS = {
  'node:http': (handler) => createServer((req, res) => handler(req, res, () => res.end('mine'))),
  Express: (handler) =>
    createServer(
      express()
        .use(handler)
        .get('/own', (_, res) => res.send('mine')),
    ),
  Fastify: (handler) =>
    listening(
      fastify()
        .register(handler.fastify)
        .get('/own', () => 'mine'),
    ),
  async 'a Fastify hook'(handler) {
    const app = fastify();
    app.addHook('onRequest', (req, reply, done) => handler(req.raw, reply.raw, done));
    await app.get('/own', () => 'mine').listen({ port: 0, host: '127.0.0.1' });
    return app.server;
  },
};

test.each(Object.keys(FRAMEWORKS))('mounts in %s beside other routes', async (name) => {
  const { url, handler, lines } = await mounted(FRAMEWORKS[name]);
  const client = clientOf(url);
  const inputs = [{ name: 'x', datatype: 'UINT8', shape: [1], parameters: { binary_data_size: 1 } }];
  expect(outputsOf(await client.inferBinary('echo', { inputs }, Buffer.of(200)))[0].data).toEqual([200]);
  expect((await client.send('/own')).text).toBe('mine');
  expect(lines.filter((line) => line.includes('handler.fastify'))).toHaveLength(Number(name === 'a Fastify hook'));
  await handler.close();
  expectRefusal(await client.infer('echo', [floats('x', 1)]), 503, 'closed');
});

test('behind a prefix and a body parser, nothing is rounded in silence', async () => {
  const { url } = await mounted((handler) =>
    createServer(express().use(express.json(), express.urlencoded()).use('/ml', handler)),
  );
  const post = (data, type = 'application/json') =>
    clientOf(`${url}/ml`).post(
      '/v2/models/echo/infer',
      `{"inputs":[{"name":"x","datatype":"INT64","shape":[1],"data":[${data}]}]}`,
      { 'content-type': type },
    );
  expect(outputsOf(await post('5'))).toEqual([input('result', 'INT64', [1], [5])]);
  expectRefusal(await post('9007199254740993'), 400, '"x"', '2^53');
  expectRefusal(await post('5', 'application/x-www-form-urlencoded'), 500, 'before any body parser');
});

test.each(['onRequest', 'preValidation', 'preHandler'])(
  "in Fastify, the app's %s hook guards inference",
  async (hook) => {
    const { url } = await mounted((handler) => {
      const app = fastify();
      app.register(handler.fastify, { prefix: '/ml/a' });
      app.addHook(hook, async (request, reply) => {
        reply.header('x-app', 'seen');
        if (request.headers.authorization !== 'app') return reply.code(401).send({ error: 'Sign in.' });
      });
      return listening(app.get('/metrics', () => 'mine').post('/own', (request) => request.body));
    });
    const { post, send } = clientOf(url);
    const body = '{"inputs":[{"name":"x","datatype":"INT64","shape":[1],"data":[9007199254740993]}]}';
    expectRefusal(await post('/ml/a/v2/models/echo/infer', body), 401, 'Sign in');
    const headers = { authorization: 'app', 'content-type': 'application/json' };
    const reply = await post('/ml/a/v2/models/echo/infer', body, headers);
    expect([reply.text, reply.headers.get('x-app')]).toEqual([expect.stringContaining('[9007199254740993]'), 'seen']);
    expect((await post('/ml/a/v2/repository/index', '', headers)).json).toHaveLength(1);
    expect([(await send('/metrics', { headers })).text, (await post('/own', '{"a":1}', headers)).json]).toEqual([
      'mine',
      { a: 1 },
    ]);
  },
);

test('the app keeps its own /metrics, and can add ours to them', async () => {
  const app = (handler) =>
    createServer(
      express()
        .use(handler)
        .get('/metrics', async (_, res) => res.send(`mine 1\n${await handler.metrics()}`)),
    );
  const { text } = await clientOf((await mounted(app, { metricsPath: false })).url).send('/metrics');
  expect(text).toMatch(/^mine 1\n.*nv_inference_count/s);
  expect(text).not.toContain('process_');
  const moved = clientOf((await mounted(app, { metricsPath: '/models/metrics' })).url);
  expect([(await moved.send('/metrics')).text, (await moved.send('/models/metrics')).text]).toEqual([
    expect.stringMatching(/^mine/),
    expect.stringContaining('process_resident_memory_bytes'),
  ]);
});

test('a handler that closes gives up its requests after drainMs', async () => {
  const { url, handler } = await mounted(createServer, { drainMs: 10, sharedState: true }, 'tally');
  const client = clientOf(url);
  const long = turns(await turnsFor(1500));
  const replies = Promise.all([client.infer('tally', long), client.infer('tally', long)]);
  await until(() => client.metric('queued_requests'), 1);
  await handler.close();
  for (const reply of await replies) expectRefusal(reply, 503, 'closed');
});

test('a large answer gets through middleware whose write takes no callback, to an origin that the app allows', async () => {
  const wrapped = (handler) =>
    createServer((request, response) => {
      const write = response.write.bind(response);
      response.write = (chunk) => write(chunk);
      handler(request, response.setHeader('Access-Control-Allow-Origin', 'https://app.test'));
    });
  const { url } = await mounted(wrapped);
  const data = Array(400_000).fill(1.5);
  const body = JSON.stringify({ inputs: [{ name: 'x', datatype: 'FP32', shape: [data.length], data }] });
  const headers = { origin: 'https://app.test', 'accept-encoding': 'identity' };
  expect((await clientOf(url).post('/v2/models/echo/infer', body, headers)).json.outputs[0].data).toEqual(data);
});
