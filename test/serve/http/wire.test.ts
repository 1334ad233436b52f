import { deflateSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { decodeRequest } from '../../../dist/serve/http/decode-request.js';
import { DEFAULT_LIMITS } from '../../../dist/serve/protocol/limits.js';
import { expectRefusal, file, floats, input, open, outputsOf, start } from '../support.js';

let client: Awaited<ReturnType<typeof open>>;
beforeAll(async () => {
  client = await open(['echo', 'words', 'pair'].map(file));
});
afterAll(() => client.server.close());

const ECHO = '/v2/models/echo/infer';
const hex = (digits: string) => Buffer.from(digits.replaceAll(' ', ''), 'hex');
const literal = (datatype, shape, data) =>
  `{"inputs":[{"name":"x","datatype":"${datatype}","shape":[${shape}],"data":${data}}]}`;
const block = (name, datatype, shape, size) => ({ name, datatype, shape, parameters: { binary_data_size: size } });
const asBinary = { parameters: { binary_data_output: true } };

describe.each([
  ['BOOL', 'true,false', '01 00'],
  ['UINT8', '0,255', '00 ff'],
  ['UINT16', '1,65535', '0100 ffff'],
  ['UINT32', '1,4294967295', '01000000 ffffffff'],
  ['UINT64', '1,18446744073709551615', '0100000000000000 ffffffffffffffff'],
  ['INT8', '-128,127', '80 7f'],
  ['INT16', '-32768,2', '0080 0200'],
  ['INT32', '-2147483648,2', '00000080 02000000'],
  ['INT64', '-9223372036854775808,9007199254740993', '0000000000000080 0100000000002000'],
  ['FP16', '1.5,-65504', '003e fffb'],
  ['BF16', '1.5,-2', 'c03f 00c0'],
  ['FP32', '-0.0,Infinity', '00000080 0000807f'],
  ['FP64', '0.1,-Infinity', '9a9999999999b93f 000000000000f0ff'],
])('%s', (datatype, elements, bytes) => {
  test('JSON in gives the same bytes out', async () => {
    const body = literal(datatype, 2, `[${elements}]`).replace(/}$/, ',"parameters":{"binary_data_output":true}}');
    const reply = await client.post(ECHO, body);
    expect(outputsOf(reply)).toEqual([block('result', datatype, [2], hex(bytes).length)]);
    expect(reply.blocks).toEqual(hex(bytes));
  });

  test('bytes in give the same JSON out', async () => {
    const reply = await client.inferBinary(
      'echo',
      { inputs: [block('x', datatype, [2], hex(bytes).length)] },
      hex(bytes),
    );
    expect(reply.text).toContain(`"datatype":"${datatype}","shape":[2],"data":[${elements}]`);
  });
});

test('an answer has the name, the version as a string, and the id', async () => {
  const reply = await client.infer('echo', [floats('x', 1)], { id: 'a"\n', parameters: { anything: { at: 'all' } } });
  expect(reply.json).toEqual({ id: 'a"\n', model_name: 'echo', model_version: '1', outputs: [floats('result', 1)] });
});

test.each([
  ['NaN', '1', '[NaN]', '[NaN]'],
  ['nested data', '2,1,2', '[[[1,2]],[[3,4]]]', '[1,2,3,4]'],
  ['flat rows', '2,1,2', '[[1,2],[3,4]]', '[1,2,3,4]'],
  ['no axes', '', '[7]', '[7]'],
  ['a bare scalar', '', '7', '[7]'],
  ['no rows', '0,3', '[]', '[]'],
  ['empty rows', '2,0', '[[],[]]', '[]'],
])('takes %s', async (_, shape, data, flat) => {
  expect((await client.post(ECHO, literal('FP32', shape, data))).text).toContain(`"shape":[${shape}],"data":${flat}`);
});

test('BYTES are length-prefixed in binary, and strings in JSON', async () => {
  const bytes = hex('02000000 6162 00000000 02000000 c3a9');
  const inputs = [block('texts', 'BYTES', [3], bytes.length), input('suffix', 'BYTES', [1], [''])];
  expect(outputsOf(await client.inferBinary('words', { inputs }, bytes))[0].data).toEqual(['ab', '', 'é']);
  const outputs = [{ name: 'result[0]', parameters: { binary_data: true } }];
  expect((await client.inferBinary('words', { inputs, outputs }, bytes)).blocks).toEqual(bytes);
});

test('BYTES that are not UTF-8 pass in binary only', async () => {
  const inputs = [block('texts', 'BYTES', [1], 6)];
  const reply = await client.inferBinary('words', { inputs, ...asBinary }, hex('02000000 ff00'));
  expect(reply.blocks.subarray(0, 7)).toEqual(hex('03000000 ff00 21'));
  expectRefusal(await client.inferBinary('words', { inputs }, hex('02000000 ff00')), 400, 'result[0]', 'binary_data');
});

test('blocks mix with data at any alignment, and an output overrides binary_data_output', async () => {
  const outputs = [{ name: 'difference' }, { name: 'sum', parameters: { binary_data: false } }];
  for (const id of ['', 'a', 'ab', 'é']) {
    const inputs = [floats('b', 1), block('a', 'FP32', [1], 4)];
    const reply = await client.inferBinary('pair', { id, inputs, outputs, ...asBinary }, hex('00004040'));
    expect(outputsOf(reply)).toEqual([block('difference', 'FP32', [1], 4), floats('sum', 4)]);
    expect(reply.blocks).toEqual(hex('00000040'));
  }
});

test.each([
  ['INT8', '1', '[128]', 'element 0'],
  ['UINT8', '2', '[1,-1]', 'element 1'],
  ['INT32', '1', '[1.5]', '1.5'],
  ['INT64', '1', '[9223372036854775808]', '9223372036854775808'],
  ['INT64', '1', '[9007199254740993.0]', 'plain digits'],
  ['BOOL', '1', '[2]', 'BOOL'],
  ['FP32', '1', '["1"]', 'string'],
  ['FP32', '1', '[null]', 'null'],
  ['FP32', '1', '[true]', 'boolean'],
  ['FP32', '2', '[1,[2]]', 'element 1'],
  ['FP32', '2,2', '[1,2,3]', 'needs 4 elements, and data has 3'],
  ['FP32', '2,3', '[[1,2],[3,4],[5,6]]', 'needs 2 arrays'],
  ['FP32', '2,2', '[[1],[2,3,4]]', 'depth 2'],
  ['FP32', '1', '[[1]]', 'deeper'],
  ['FP32', '-1', '[1]', 'shape[0]'],
  ['FP32', '1', 'null', 'neither'],
  ['FP31', '1', '[1]', 'FP32'],
  ['BYTES', '1', '[1]', 'element 0'],
  ['BYTES', '1', '["a"]', 'cannot hold text'],
])('refuses %s [%s] %s by name', async (datatype, shape, data, words) => {
  expectRefusal(await client.post(ECHO, literal(datatype, shape, data)), 400, 'Input "x"', words);
});

test.each([
  ['{"inputs": [\n{"name" "x"}]}', 'line 2, column 9 (position 21)'],
  ['', 'position 0'],
  ['[]', 'an object'],
  ['{}', '"inputs"'],
  ['{"inputs":[],"inputs":[]}', 'twice'],
  ['{"inputs":[{"name":"x"},{"name":"x"}]}', '"x" twice'],
  ['{"inputs":[],"id":7}', '"id"'],
  [Buffer.from('\uFEFF{}', 'utf16le'), 'UTF-16'],
  [gzipSync('{}'), 'Content-Encoding'],
])('refuses the body %j', async (body, words) => {
  expectRefusal(await client.post(ECHO, body), 400, words);
});

test('refuses blocks that do not fit', async () => {
  const send = (datatype, size, bytes) =>
    client.inferBinary('echo', { inputs: [block('x', datatype, [1], size)] }, hex(bytes));
  expectRefusal(await send('FP32', 4, '000000'), 400, '"x"', '3 left');
  expectRefusal(await send('FP32', 3, '000000'), 400, '"x"', 'takes 4 bytes');
  expectRefusal(await send('FP32', 4, '0000000000'), 400, 'last 1 byte');
  expectRefusal(await send('BOOL', 1, '02'), 400, '"x"', 'BOOL');
  expectRefusal(await send('BYTES', 5, 'ffffffff00'), 400, '"x"', 'ends inside');
  for (const length of ['3', '-1', 'x', '0']) {
    expectRefusal(await client.post(ECHO, '{}', { 'Inference-Header-Content-Length': length }), 400, 'Header-Content');
  }
});

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
])('%s covers the whole body, both ways', async (encoding, pack) => {
  const json = JSON.stringify({ inputs: [block('x', 'INT8', [2], 2)], ...asBinary });
  const headers = { 'Content-Encoding': encoding, 'Accept-Encoding': encoding };
  const body = pack(Buffer.concat([Buffer.from(json), hex('0102')]));
  const reply = await client.post(ECHO, body, { ...headers, 'Inference-Header-Content-Length': json.length });
  expect([reply.headers.get('content-encoding'), reply.blocks]).toEqual([encoding, hex('0102')]);

  const cut = await client.post(ECHO, body.subarray(0, 20), headers);
  expectRefusal(cut, 400, 'inflate');
  expect(cut.headers.has('content-encoding')).toBe(false);
  expect((await client.send('/v2', { headers })).headers.has('content-encoding')).toBe(false);
});

test('follows the weights of Accept-Encoding, and refuses other encodings', async () => {
  const large = JSON.stringify({ inputs: [floats('x', ...Array(1000).fill(1))] });
  const encodingFor = async (accepted) =>
    (await client.post(ECHO, large, { 'Accept-Encoding': accepted })).headers.get('content-encoding');
  expect(await encodingFor('gzip;q=0.1, deflate')).toBe('deflate');
  expect(await encodingFor('gzip;q=0, br')).toBe(null);
  expect(await encodingFor('gzip;q=0.5, identity')).toBe(null);
  expect(await encodingFor('gzip;q=0, *')).toBe('deflate');
  expectRefusal(await client.post(ECHO, '{}', { 'Content-Encoding': 'br' }), 415, 'gzip or deflate');
});

test('limits refuse with 413, and the server goes on', async () => {
  const small = await start(file('echo'), { maxBodyBytes: 10_000, maxElements: 100, maxValues: 500 });
  expectRefusal(await small.post(ECHO, Buffer.alloc(3_000_000, ' ')), 413, '10000 bytes', '--max-body-bytes');
  const chunked = new Blob([Buffer.alloc(20_000, ' ')]).stream();
  expectRefusal(await small.send(ECHO, { method: 'POST', body: chunked, duplex: 'half' }), 413, '10000 bytes');
  expectRefusal(
    await small.post(ECHO, gzipSync(Buffer.alloc(5_000_000)), { 'Content-Encoding': 'gzip' }),
    413,
    'inflated',
  );
  expectRefusal(await small.post(ECHO, '['.repeat(33) + ']'.repeat(33)), 413, '32 levels');
  expectRefusal(await small.post(ECHO, `[${'0,'.repeat(500)}0]`), 413, '500 values', '--max-values');
  for (const shape of ['101', '9007199254740991,9007199254740991', '1000000000,0']) {
    expectRefusal(await small.post(ECHO, literal('FP32', shape, '[]')), 413, '"x"', '100 elements', '--max-elements');
  }
  expect((await small.infer('echo', [floats('x', ...Array(100).fill(1))])).status).toBe(200);
});

test('a large output is written whole, and one too large for JSON is refused', async () => {
  const echo = (size) =>
    client.inferBinary('echo', { inputs: [block('x', 'UINT8', [size], size)] }, Buffer.alloc(size, 7));
  expect(outputsOf(await echo(10_000))[0].data).toEqual(Array(10_000).fill(7));
  expectRefusal(await echo(2 ** 24 + 1), 400, '"result"', 'binary_data');
});

test('a size of -0 is 0', () => {
  const { inputs } = decodeRequest(Buffer.from(literal('FP32', '-0', '[]')), undefined, DEFAULT_LIMITS);
  expect(inputs[0].shape).toEqual([0]);
});

test('large JSON, which other threads read and write, gives what small JSON does', async () => {
  const count = 40_000;
  const digits = Array.from({ length: count }, (_, index) => `${2n ** 62n + BigInt(index)}`).join();
  const replies = await Promise.all(
    [1, 2, 3, 4, 5].map((id) =>
      client.post(ECHO, literal('INT64', count, `[${digits}]`).replace('{', `{"id":"${id}",`)),
    ),
  );
  for (const [index, { text }] of replies.entries()) {
    expect(text).toBe(
      `{"id":"${index + 1}","model_name":"echo","model_version":"1","outputs":[{"name":"result","datatype":"INT64","shape":[${count}],"data":[${digits}]}]}`,
    );
  }
  expectRefusal(await client.post(ECHO, literal('INT8', count, `[${digits}]`)), 400, '"x"', 'element 0');
  expectRefusal(await client.post(ECHO, literal('INT64', count, `[${digits},]`)), 400, 'Invalid JSON');

  const texts = Array.from({ length: count }, (_, index) => `é${index}`);
  const outputs = [{ name: 'result[0]' }, { name: 'result[1]', parameters: { binary_data: true } }];
  const inputs = [input('texts', 'BYTES', [count], texts), block('suffix', 'BYTES', [1], 5)];
  const mixed = await client.inferBinary('words', { inputs, outputs }, hex('01000000 3f'));
  expect([outputsOf(mixed)[0].data, mixed.blocks.length]).toEqual([texts.map((text) => `${text}?`), 8 * count]);
});
