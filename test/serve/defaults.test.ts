// What a server with default options refuses, and how it isolates clients.
import { request } from 'node:http';
import { describe, expect, test } from 'vitest';
import { archiveOf, recordsOf } from '../formats/exported/support.js';
import { expectRefusal, file, floats, input, outputsOf, start, writeTree } from './support.js';

const body = JSON.stringify({ inputs: [floats('x', 1)] });

/** `fetch` would not let the Host header be chosen. */
function statusWith(url, headers, path = 'models/echo/infer', sent = body) {
  return new Promise((resolve, reject) => {
    const answered = (response) => resolve(response.resume().statusCode);
    request(`${url}/v2/${path}`, { method: 'POST', headers }, answered).on('error', reject).end(sent);
  });
}

describe('a web page', () => {
  test('of another origin can neither call nor unload a model, unless cors names it', async () => {
    const { url } = await start(file('echo'), { modelControl: true, cors: ['https://app.test'] });
    for (const origin of ['https://other.test', 'null', 'http://127.0.0.1:1']) {
      expect(await statusWith(url, { origin })).toBe(403);
      expect(await statusWith(url, { origin }, 'repository/models/echo/unload', '')).toBe(403);
    }
    for (const origin of ['https://app.test', url]) expect(await statusWith(url, { origin })).toBe(200);
  });

  test.each([
    ['rebound.test:8000', 403],
    ['localhost.rebound.test', 403],
    ['127.0.0.1.rebound.test', 403],
    ['Models.test:443', 200],
    ['localhost:8000', 200],
    ['app.localhost', 200],
    ['[::ffff:127.0.0.1]:8000', 200],
    ['any_http', 200],
  ])('that reaches the loopback as %s gets %i', async (host, status) => {
    const { url } = await start(file('echo'), { allowedHosts: ['models.test'] });
    expect(await statusWith(url, { host, origin: `http://${host}` })).toBe(status);
  });

  test('is refused for its origin or host by default', async () => {
    const { url } = await start(file('echo'));
    const statuses = [{ host: 'rebound.test' }, { origin: 'https://other.test' }, {}].map((each) =>
      statusWith(url, each),
    );
    expect(await Promise.all(statuses)).toEqual([403, 403, 200]);
  });
});

test('a model with state gives each sequence_id its own, and refuses a request without one', async () => {
  const client = await start(file('counter'));
  const step = async (sequence_id, sequence_start = false) =>
    outputsOf(await client.infer('counter', [floats('x', 0)], { parameters: { sequence_id, sequence_start } }))[0]
      .data[0];
  expect([await step('a', true), await step('a'), await step(7, true), await step('a'), await step(7)]).toEqual([
    1, 2, 1, 3, 2,
  ]);
  expectRefusal(await client.infer('counter', [floats('x', 0)]), 400, 'sequence_id', '--shared-state');
});

describe('no field is dropped in silence', () => {
  test('by generate', async () => {
    const client = await start(file('pair'));
    const ask = (more) => client.post('/v2/models/pair/generate', JSON.stringify({ a: [1], b: [2], ...more }));
    expect((await ask({ stream: false })).json.sum).toBe(3);
    for (const more of [{ boost: [100] }, { parameters: { boost: 100 } }])
      expectRefusal(await ask(more), 400, '"boost"');
  });

  test('by infer', async () => {
    const client = await start(file('words'));
    const texts = input('texts', 'BYTES', [1], ['a']);
    expectRefusal(await client.infer('words', [texts], { output: [] }), 400, '"output"');
    expectRefusal(await client.infer('words', [{ ...texts, scale: 2 }]), 400, '"texts"', '"scale"');
    expectRefusal(
      await client.infer('words', [texts], { outputs: [{ name: 'result[1]', classification: 1 }] }),
      400,
      '"classification"',
    );
    expectRefusal(await client.infer('words', [texts], { parameters: { suffix: '?' } }), 400, '"suffix"');
    for (const _ of [1, 2]) outputsOf(await client.infer('words', [texts], { parameters: { tenant: 'a' } }));
    expect(client.lines.filter((line) => line.includes('"tenant"'))).toHaveLength(1);
  });
});

test('classification gives the labels that the file holds', async () => {
  const record = JSON.stringify({ version: 1, labels: ['low', 'middle', 'high'] });
  const records = { ...recordsOf('centred'), 'extra/libtorch-node.json': record };
  const archive = archiveOf(records);
  const client = await start(writeTree({ 'm/1/model.pt2': archive }));
  const x = input('x', 'FP32', [2, 3], [0, 0, 8, 0, 2, 0]);
  const reply = await client.infer('m', [x], { outputs: [{ name: 'result', parameters: { classification: 1 } }] });
  expect(outputsOf(reply)[0].data).toEqual(['4:2:high', '1:1:middle']);
});
