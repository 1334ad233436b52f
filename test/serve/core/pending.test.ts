// The server bounds the bytes that stalled clients occupy, and drops those clients after `stallMs`.
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { encode, startGrpc } from '../grpc/support.js';
import { echo, ensembleOf, entry, file, floats, input, start, until, writeTree } from '../support.js';

const MIB = 2 ** 20;
// An answer must be larger than what the sockets' own buffers take in.
const ELEMENTS = 4 * MIB;
const LIMITS = { maxBodyBytes: 17 * MIB, maxPendingBytes: 34 * MIB };
const block = Buffer.alloc(4 * ELEMENTS);
const large = input('x', 'FP32', [ELEMENTS], undefined);
const document = {
  inputs: [{ ...large, parameters: { binary_data_size: block.length } }],
  parameters: { binary_data_output: true },
};

/** Sends a request for a large answer, less its last `withheld` bytes, and reads nothing. */
async function overHttp({ url }, withheld) {
  const json = JSON.stringify(document);
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => socket.destroy());
  const lengths = `Content-Length: ${json.length + block.length}\r\nInference-Header-Content-Length: ${json.length}`;
  socket.pause().write(`POST /v2/models/echo/infer HTTP/1.1\r\nHost: localhost\r\n${lengths}\r\n\r\n${json}`);
  await new Promise((resolve) => socket.write(block.subarray(withheld), resolve));
  // Until the answer has begun, another large request could take its room and have it refused.
  if (withheld === 0) await once(socket, 'readable');
  return () => socket.destroy();
}

const overGrpc =
  (method) =>
  async ({ server }, withheld) => {
    const session = connectHttp2(`http://${server.grpcAddress}`).on('error', () => {});
    onTestFinished(() => session.destroy());
    const headers = {
      ':method': 'POST',
      ':path': `/inference.GRPCInferenceService/${method}`,
      'content-type': 'application/grpc',
    };
    const stream = session.request(headers).on('error', () => {});
    const message = encode('Request', { model_name: 'echo', inputs: [large], raw_input_contents: [block] });
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(message.length, 1);
    await new Promise((resolve) =>
      stream.write(Buffer.concat([prefix, message.subarray(0, message.length - withheld)]), resolve),
    );
    if (withheld === 0) await once(stream.end(), 'response');
    return () => session.destroy();
  };

const statusOfLarge = async (client) => (await client.inferBinary('echo', document, block)).status;

describe.each([
  ['HTTP', overHttp],
  ['gRPC', overGrpc('ModelInfer')],
  ['a gRPC stream', overGrpc('ModelStreamInfer')],
])('over %s', (_, stall) => {
  const stalls = [
    ['a request that is never finished', 1],
    ['an answer that is never read', 0],
  ];

  test.each(stalls)('%s counts until its client leaves', async (_, withheld) => {
    const client = await startGrpc(file('echo'), LIMITS);
    const leave = await stall(client, withheld);
    await until(() => statusOfLarge(client), 503);
    expect((await client.infer('echo', [floats('x', 1)])).status).toBe(200);
    leave();
    await until(() => statusOfLarge(client), 200);
  });

  test.each(stalls)('%s is dropped after stallMs', async (_, withheld) => {
    const client = await startGrpc(file('echo'), { ...LIMITS, stallMs: 1500 });
    await stall(client, withheld);
    await until(() => statusOfLarge(client), 503);
    await until(() => statusOfLarge(client), 200);
  });
});

test('a gRPC message that passes the bound on its way in is refused, and an idle stream is left alone', async () => {
  const client = await startGrpc(file('echo'), { maxBodyBytes: 17 * MIB, maxPendingBytes: 17 * MIB, stallMs: 1500 });
  const fields = { model_name: 'echo', inputs: [large], raw_input_contents: [block] };
  const { stream, answers } = client.grpc.stream();
  stream.write(fields);
  await until(() => answers.length, 1);
  await overHttp(client, 1);
  expect((await client.grpc.infer(fields)).details).toContain('maxPendingBytes');
  await until(async () => (await client.grpc.infer(fields)).model_name, 'echo');
  stream.end(fields);
  await until(
    () => answers.map(({ infer_response }) => infer_response.raw_output_contents?.[0].length),
    [block.length, block.length],
  );
});

test('only a request that changed a state may have a response that passes the bound', async () => {
  const tensors = entry('input', 'x') + entry('output', 'y');
  const around = (model) => ensembleOf(tensors, [model, { x: 'x' }, { result: 'y' }]);
  const folder = writeTree({
    'echo/1/model.pt': echo,
    'counter/1/model.pt': { model: 'counter' },
    'sequenced/1/model.pt': echo,
    'sequenced/config.pbtxt': 'sequence_batching {}',
    'around_echo/config.pbtxt': around('echo'),
    'around_counter/config.pbtxt': around('counter'),
  });
  const client = await start(folder, { ...LIMITS, sharedState: true });
  await overHttp(client, 1);
  await until(() => statusOfLarge(client), 503);
  const statusOf = async (model, more = {}) =>
    (await client.inferBinary(model, { ...document, parameters: { ...document.parameters, ...more } }, block)).status;
  const first = { sequence_id: 1, sequence_start: true };
  expect({
    echo: await statusOf('echo', first),
    aroundEcho: await statusOf('around_echo', first),
    sequenced: await statusOf('sequenced', first),
    counter: await statusOf('counter'),
    aroundCounter: await statusOf('around_counter'),
  }).toEqual({ echo: 503, aroundEcho: 503, sequenced: 200, counter: 200, aroundCounter: 200 });
});
