import { createRequire } from 'node:module';
import { status } from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { echo, file, open, start, stepFiles, until, writeTree } from '../support.js';
import { encode, floatOf, floatRequest, startGrpc } from './support.js';

const hex = (digits: string) => Buffer.from(digits.replaceAll(' ', ''), 'hex');
const request = (datatype, shape, contents, rest = {}) => ({
  model_name: 'echo',
  inputs: [{ name: 'x', datatype, shape, contents }],
  ...rest,
});
const TYPED = { parameters: { binary_data_output: { bool_param: false } } };
const refusal = (code, words) => ({ code, details: expect.stringMatching(words) });

test('is off unless asked for, and a port that is taken fails the start', async () => {
  expect((await start(file('echo'))).server.grpcAddress).toBeUndefined();
  const { url } = await start(file('echo'));
  await expect(open(file('echo'), { grpcPort: Number(new URL(url).port) })).rejects.toThrow(/Cannot listen/);
});

test.each([
  ['BOOL', { bool_contents: [true, false] }, '01 00'],
  ['UINT8', { uint_contents: [0, 255] }, '00 ff'],
  ['UINT32', { uint_contents: [1, 4294967295] }, '01000000 ffffffff'],
  ['UINT64', { uint64_contents: ['1', '18446744073709551615'] }, '0100000000000000 ffffffffffffffff'],
  ['INT16', { int_contents: [-32768, 2] }, '0080 0200'],
  ['INT64', { int64_contents: ['-9223372036854775808', '9007199254740993'] }, '0000000000000080 0100000000002000'],
  ['FP32', { fp32_contents: [-0, Infinity] }, '00000080 0000807f'],
  ['FP64', { fp64_contents: [0.1, -Infinity] }, '9a9999999999b93f 000000000000f0ff'],
])('%s goes from typed contents to raw, and back', async (datatype, contents, bytes) => {
  const { grpc } = await startGrpc(file('echo'));
  const head = { name: 'result', datatype, shape: ['2'] };
  expect(await grpc.infer(request(datatype, [2], contents, { id: 'é' }))).toEqual({
    model_name: 'echo',
    model_version: '1',
    id: 'é',
    outputs: [head],
    raw_output_contents: [hex(bytes)],
  });
  const answer = await grpc.infer(request(datatype, [2], undefined, { raw_input_contents: [hex(bytes)], ...TYPED }));
  expect([answer.outputs, answer.raw_output_contents]).toEqual([[{ ...head, contents }], undefined]);
});

test('BYTES and empty tensors pass, and FP16 is always raw', async () => {
  const { grpc } = await startGrpc(['echo', 'words'].map(file));
  const inputs = [
    {
      name: 'texts',
      datatype: 'BYTES',
      shape: [1, 3],
      contents: { bytes_contents: [hex('c3a9'), hex(''), hex('ff')] },
    },
  ];
  const [loud] = (await grpc.infer({ model_name: 'words', inputs, ...TYPED })).outputs;
  expect(loud).toMatchObject({
    shape: ['1', '3'],
    contents: { bytes_contents: [hex('c3a921'), hex('21'), hex('ff21')] },
  });
  expect((await grpc.infer(request('INT8', [0, 3]))).raw_output_contents).toEqual([hex('')]);
  expect(
    (await grpc.infer(request('FP16', [1], undefined, { raw_input_contents: [hex('003e')], ...TYPED })))
      .raw_output_contents,
  ).toEqual([hex('003e')]);
});

test('elements that are not packed are read too', async () => {
  const { grpc } = await startGrpc(file('echo'));
  // The model "echo", and an input "x" of INT32 [2] whose contents are the fields 2: 5 and 2: 6.
  const message = hex('0a04 6563686f 2a13 0a0178 1205 494e543332 1a0102 2a04 1005 1006');
  expect((await grpc.infer(message)).raw_output_contents).toEqual([hex('05000000 06000000')]);
});

test.each([
  [request('INT8', [1], { int_contents: [128] }), /"x": element 0.*128/],
  [request('INT32', [2], { int_contents: [1] }), /needs 2 elements.*have 1/],
  [request('FP32', [1], { fp32_contents: [1, 2] }), /needs 1 element.*more/],
  [request('FP32', [1], { fp64_contents: [1] }), /fp32_contents/],
  [request('FP16', [1], { fp32_contents: [1] }), /raw_input_contents/],
  [request('FP32', [-1], {}), /shape\[0\]/],
  [request('FP31', [1], {}), /FP32/],
  [request('FP32', [1], { fp32_contents: [1] }, { raw_input_contents: [hex('00000000')] }), /both/],
  [request('FP32', [1], undefined, { raw_input_contents: [hex('00')] }), /takes 4 bytes/],
  [request('FP32', [1], undefined, { raw_input_contents: [hex(''), hex('')] }), /1 input and 2/],
  [hex('0aff'), /not valid protobuf/],
])('refuses bad request %#', async (fields, words) => {
  const { grpc } = await startGrpc(file('echo'));
  expect(await grpc.infer(fields)).toEqual(refusal(status.INVALID_ARGUMENT, words));
});

test('has the limits of HTTP, and a refusal names the option', async () => {
  const { grpc } = await startGrpc(file('echo'), { maxBodyBytes: 6_000_000, maxElements: 5_000_000 });
  const bytes = (size) => request('UINT8', [size], undefined, { raw_input_contents: [Buffer.alloc(size, 7)] });
  expect((await grpc.infer(bytes(5_000_000))).raw_output_contents[0].equals(Buffer.alloc(5_000_000, 7))).toBe(true);
  expect(await grpc.infer(bytes(5_000_001))).toEqual(refusal(status.RESOURCE_EXHAUSTED, /--max-elements/));
  expect(await grpc.infer(bytes(6_000_001))).toEqual(refusal(status.RESOURCE_EXHAUSTED, /--max-body-bytes/));
  const emptyInputs = Buffer.concat([
    encode('Request', { model_name: 'echo' }),
    Buffer.alloc(4_000_000, '2a00', 'hex'),
  ]);
  expect(await grpc.infer(emptyInputs)).toEqual(refusal(status.RESOURCE_EXHAUSTED, /outside its tensors/));
});

test('has the tokens of HTTP, and its health calls need none', async () => {
  const { grpc } = await startGrpc(file('echo'), { token: 'sesame', controlToken: 'master' });
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  const health = [
    grpc.flag('ServerLive'),
    grpc.flag('ServerReady'),
    grpc.flag('ModelReady', 'echo'),
    grpc.flag('/grpc.health.v1.Health/Check'),
    grpc.flag('ModelReady', 'other'),
  ];
  expect(await Promise.all(health)).toEqual([1, 1, 1, 1, 0]);
  for (const method of [
    'ModelInfer',
    'ServerMetadata',
    'ModelMetadata',
    'ModelConfig',
    'ModelStatistics',
    'RepositoryIndex',
    'RepositoryModelLoad',
  ]) {
    expect(await grpc.call(method, 'Name', 'Name', { name: 'echo' }, bearer('wrong')), method).toEqual(
      refusal(status.UNAUTHENTICATED, /token/),
    );
  }
  expect(await grpc.stream().code).toBe(status.UNAUTHENTICATED);
  expect(floatOf(await grpc.infer(floatRequest('echo', 2), bearer('sesame')))).toBe(2);
  const unload = (token) => grpc.call('RepositoryModelUnload', 'Name', 'Name', { second: 'echo' }, bearer(token));
  expect([await unload('sesame'), await unload('master')]).toEqual([
    refusal(status.PERMISSION_DENIED, /control token/),
    {},
  ]);
  expect(await grpc.infer(floatRequest('echo', 2), bearer('sesame'))).toEqual(refusal(status.NOT_FOUND, /unloaded/));
});

test("a client's deadline takes its request out of the queue, and is counted as in HTTP", async () => {
  const client = await startGrpc(file('echo'), { batch: { maxDelayMs: 60_000 } });
  await client.grpc.flag('ServerLive');
  expect(await client.grpc.infer(floatRequest('echo', 1), {}, { deadline: Date.now() + 500 })).toMatchObject({
    code: status.DEADLINE_EXCEEDED,
  });
  await until(() => client.metric('requests_total{model="echo",version="1",code="499"}'), 1);
  expect([await client.metric('queued_requests'), await client.metric('model_calls_total')]).toEqual([0, 0]);
});

const step = (id, index) =>
  floatRequest('m', 0, {
    id: `${id} ${index}`,
    parameters: { sequence_id: { uint64_param: id }, sequence_start: { bool_param: index === 0 } },
  });

test('a stream keeps the order of interleaved sequences, however many are sent at once, and goes on after a failure', async () => {
  const config = 'sequence_batching { max_sequence_idle_microseconds: 600000000 }';
  const { grpc } = await startGrpc(writeTree({ 'm/1/model.pt': { model: 'counter' }, 'm/config.pbtxt': config }));
  const { stream, answers, code } = grpc.stream();
  const steps = Array.from({ length: 900 }, (_, index) => [
    ['1', '2', '18446744073709551615'][index % 3],
    Math.floor(index / 3),
  ]);
  stream.write(step('9', 1));
  for (const [id, index] of steps) stream.write(step(id, index));
  stream.end();
  expect(await code).toBe(status.OK);
  await until(() => answers.length, 901);
  expect(answers.shift()).toMatchObject({
    error_message: expect.stringContaining('not open'),
    infer_response: { id: '9 1' },
  });
  expect(answers.map(({ infer_response }) => [infer_response.id, floatOf(infer_response)])).toEqual(
    steps.map(([id, index]) => [`${id} ${index}`, index + 1]),
  );
});

test('with triton_grpc_error a failure ends the stream', async () => {
  const { stream, answers, code } = (await startGrpc(file('echo'))).grpc.stream({ triton_grpc_error: 'true' });
  for (const model of ['echo', 'absent', 'echo']) stream.write(floatRequest(model, 1));
  expect([await code, answers.length]).toEqual([status.NOT_FOUND, 1]);
});

test('closing answers the requests in flight, and ends a stream that stays open', async () => {
  const slow = `export default async (inputs, { infer }) => {
    await infer('echo', inputs);
    await new Promise((wake) => setTimeout(wake, 500));
    return inputs;
  };`;
  const client = await startGrpc(writeTree({ ...stepFiles('m', slow), 'echo.pt': echo }));
  const { stream, answers, code } = client.grpc.stream();
  stream.write(floatRequest('m', 1));
  const unary = client.grpc.infer(floatRequest('m', 2));
  await until(() => client.metric('nv_inference_request_success{model="echo"'), 2);
  await client.server.close();
  expect([await code, floatOf(answers[0].infer_response), floatOf(await unary)]).toEqual([status.UNAVAILABLE, 1, 2]);
  expect(client.lines.join('\n')).not.toContain('Gave up');
});

test('a grpc-js whose calls hide their stream fails the start', async () => {
  const library = createRequire(__filename)('@grpc/grpc-js/build/src/server-interceptors.js');
  const { getServerInterceptingCall: original, ServerInterceptingCall } = library;
  const hide = (_, call) => new ServerInterceptingCall(call);
  const spy = vi
    .spyOn(library, 'getServerInterceptingCall')
    .mockImplementation((interceptors, ...rest) => original([hide, ...interceptors], ...rest));
  onTestFinished(() => spy.mockRestore());
  await expect(open(file('echo'), { grpcPort: 0 })).rejects.toThrow(/Install the version of @grpc\/grpc-js/);
});
