import { deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { TorchError } from '../../dist/index.js';
import { parseConfig } from '../../dist/serve/config/config.js';
import * as grpc from '../../dist/serve/grpc/infer-messages.js';
import { decodeRequest } from '../../dist/serve/http/decode-request.js';
import { encodeResponse } from '../../dist/serve/http/encode-response.js';
import { readJson } from '../../dist/serve/http/read-json.js';
import { ProtocolError } from '../../dist/serve/protocol/errors.js';
import { DEFAULT_LIMITS } from '../../dist/serve/protocol/limits.js';
import { parseJson } from '../../dist/support/json.js';
import { decode as decodeMessage, encode as encodeMessage } from '../serve/grpc/support.js';
import { file, open, rankerConfig } from '../serve/support.js';

const runs = Number(process.env.FUZZ_RUNS ?? 300);
const check = (property, numRuns = runs) => fc.assert(property, { numRuns, seed: 20_260_101 });

const integers = (min, max) => fc.integer({ min, max });
/** For each datatype: its elements, their size, and the method of Buffer that writes one. */
const KINDS = {
  BOOL: [fc.boolean(), 1, 'writeUInt8'],
  UINT8: [integers(0, 255), 1, 'writeUInt8'],
  UINT16: [integers(0, 65_535), 2, 'writeUInt16LE'],
  UINT32: [integers(0, 2 ** 32 - 1), 4, 'writeUInt32LE'],
  UINT64: [fc.bigInt(0n, 2n ** 64n - 1n), 8, 'writeBigUInt64LE'],
  INT8: [integers(-128, 127), 1, 'writeInt8'],
  INT16: [integers(-32_768, 32_767), 2, 'writeInt16LE'],
  INT32: [fc.integer(), 4, 'writeInt32LE'],
  INT64: [fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), 8, 'writeBigInt64LE'],
  FP32: [fc.float(), 4, 'writeFloatLE'],
  FP64: [fc.double(), 8, 'writeDoubleLE'],
  BYTES: [fc.string({ unit: 'binary', maxLength: 4 })],
};

const tensors = fc
  .tuple(fc.constantFrom(...Object.keys(KINDS)), fc.array(integers(0, 3), { maxLength: 3 }), fc.boolean())
  .chain(([datatype, shape, binary]) => {
    const count = shape.reduce((a, b) => a * b, 1);
    return fc
      .array(KINDS[datatype][0], { minLength: count, maxLength: count })
      .map((items) => ({ datatype, shape, binary, items }));
  });

function blockOf({ datatype, items }): Buffer {
  const [, size = 4, write = 'writeUInt32LE'] = KINDS[datatype];
  return Buffer.concat(
    items.flatMap((item) => {
      const bytes = Buffer.alloc(size);
      bytes[write](datatype === 'BYTES' ? Buffer.byteLength(item) : item);
      return datatype === 'BYTES' ? [bytes, Buffer.from(item)] : [bytes];
    }),
  );
}

function encode(inputs, names = inputs.map((_, index) => `x${index}`)) {
  const spell = (item) => (typeof item === 'string' ? JSON.stringify(item) : Object.is(item, -0) ? '-0.0' : `${item}`);
  const entries = inputs.map((each, index) => {
    const contents = each.binary
      ? `"parameters":{"binary_data_size":${blockOf(each).length}}`
      : `"data":[${each.items.map(spell)}]`;
    return `{"name":${JSON.stringify(names[index])},"datatype":"${each.datatype}","shape":[${each.shape}],${contents}}`;
  });
  const json = Buffer.from(`{"inputs":[${entries}]}`);
  return {
    jsonLength: json.length,
    body: Buffer.concat([json, ...inputs.filter(({ binary }) => binary).map(blockOf)]),
  };
}

const damages = fc.array(
  fc.tuple(
    fc.nat(),
    integers(0, 3),
    fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.constantFrom(...'[]{}",:-9e', '99999999999', 'null')),
  ),
  { minLength: 1, maxLength: 3 },
);

function damage(bytes: Buffer, edits): Buffer {
  return edits.reduce((body, [place, removed, inserted]) => {
    const at = place % (body.length + 1);
    return Buffer.concat([body.subarray(0, at), Buffer.from(inserted), body.subarray(at + removed)]);
  }, bytes);
}

/** The request, or undefined where it was refused as the client's fault. */
function consistentOrRefused(decode) {
  try {
    const request = decode();
    for (const { shape, data } of request.inputs) expect(data.length).toBe(shape.reduce((a, b) => a * b, 1));
    return request;
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    expect(['invalid', 'too-large']).toContain(error.kind);
    return undefined;
  }
}

const decodeOrRefuse = (body: Buffer, jsonLength?: number) =>
  consistentOrRefused(() => decodeRequest(body, jsonLength, DEFAULT_LIMITS));

const requests = fc.array(tensors, { minLength: 1, maxLength: 3 });

test('a valid request decodes to its elements, and they encode to the same bytes', () => {
  check(
    fc.property(requests, (inputs) => {
      const { body, jsonLength } = encode(inputs);
      const request = decodeRequest(body, jsonLength, DEFAULT_LIMITS);
      const expected = inputs.map(({ datatype, items }) => (datatype === 'BOOL' ? items.map(Number) : items));
      expect(request.inputs.map(({ data }) => [...data])).toEqual(expected);

      const response = { modelName: 'm', modelVersion: '1', outputs: request.inputs };
      const { json } = encodeResponse(request, response);
      expect(decodeOrRefuse(Buffer.from(json.replace('"outputs"', '"inputs"'))).inputs).toEqual(request.inputs);
      const { blocks } = encodeResponse({ ...request, binaryOutput: true }, response);
      expect(Buffer.concat(blocks)).toEqual(Buffer.concat(inputs.map(blockOf)));
    }),
  );
});

const FIELD_OF = { BOOL: 'bool', INT64: 'int64', UINT64: 'uint64', FP32: 'fp32', FP64: 'fp64', BYTES: 'bytes' };

function typedContents({ datatype, items }) {
  const field = FIELD_OF[datatype] ?? (datatype.startsWith('U') ? 'uint' : 'int');
  const values = items.map((item) =>
    typeof item === 'bigint' ? `${item}` : datatype === 'BYTES' ? Buffer.from(item) : item,
  );
  return values.length > 0 ? { [`${field}_contents`]: values } : {};
}

const grpcMessage = (inputs, isRaw) =>
  encodeMessage('Request', {
    inputs: inputs.map((each, index) => ({
      ...each,
      name: `x${index}`,
      contents: isRaw ? undefined : typedContents(each),
    })),
    raw_input_contents: isRaw ? inputs.map(blockOf) : [],
  });

const decodeGrpc = (bytes) => grpc.decodeRequest(grpc.readInferMessage(bytes), DEFAULT_LIMITS);

test('raw and typed contents decode to what HTTP gives, and encode to what protobufjs reads back', () => {
  check(
    fc.property(requests, fc.boolean(), (inputs, isRaw) => {
      const { body, jsonLength } = encode(inputs);
      const request = decodeGrpc(grpcMessage(inputs, isRaw));
      expect(request.inputs).toEqual(decodeRequest(body, jsonLength, DEFAULT_LIMITS).inputs);
      const { outputs } = grpc.encodeResponse({ ...request, binaryOutput: false }, { outputs: request.inputs });
      expect(outputs.map(({ contents }) => decodeMessage('Contents', contents))).toEqual(inputs.map(typedContents));
    }),
  );
});

test('a damaged gRPC message is decoded consistently or refused', () => {
  check(
    fc.property(requests, fc.boolean(), damages, (inputs, isRaw, edits) => {
      consistentOrRefused(() => decodeGrpc(damage(grpcMessage(inputs, isRaw), edits)));
    }),
  );
});

test('a cut body is always refused', () => {
  check(
    fc.property(requests, fc.nat(), (inputs, place) => {
      const { body, jsonLength } = encode(inputs);
      expect(decodeOrRefuse(body.subarray(0, place % body.length), jsonLength)).toBeUndefined();
    }),
  );
});

test('a damaged body is decoded consistently or refused', () => {
  check(
    fc.property(requests, damages, integers(-3, 11), (inputs, edits, shift) => {
      const { body, jsonLength } = encode(inputs);
      decodeOrRefuse(damage(body, edits), inputs.some(({ binary }) => binary) ? jsonLength + shift : undefined);
    }),
  );
});

test('fields of any type, and sizes that overflow, are decoded consistently or refused', () => {
  const any = (...usual) => fc.oneof(...usual, ...usual, fc.jsonValue({ maxDepth: 2 }));
  const size = fc.oneof(integers(0, 2), fc.constantFrom(-1, 0.5, 2 ** 31, 2 ** 32, 2 ** 53 - 1, 1e300));
  const entry = fc.record({
    name: any(fc.string({ maxLength: 2 })),
    datatype: any(fc.constantFrom(...Object.keys(KINDS), 'FP16', 'BF16', '__proto__')),
    shape: any(fc.array(size, { maxLength: 3 })),
    data: any(fc.array(fc.jsonValue({ maxDepth: 2 }), { maxLength: 2 })),
    parameters: any(fc.record({ binary_data_size: size, classification: size }, { requiredKeys: [] })),
  });
  const documents = fc.record({
    inputs: any(fc.array(entry, { maxLength: 2 })),
    outputs: fc.option(fc.array(entry, { maxLength: 1 })),
  });
  check(fc.property(documents, (document) => void decodeOrRefuse(Buffer.from(JSON.stringify(document)))));
});

test('the JSON.parse fast path agrees with parseJson', () => {
  const texts = fc.oneof(
    fc.json(),
    requests.map((inputs) => encode(inputs.map((each) => ({ ...each, binary: false }))).body.toString()),
  );
  const outcome = (read) => {
    try {
      return { value: read() };
    } catch (error) {
      return { message: error.message.replace(/ The option maxValues.*/, '') };
    }
  };
  check(
    fc.property(texts, fc.option(damages), fc.constantFrom(5, 10_000, 10_000), (intact, edits, maxValues) => {
      const text = damage(Buffer.from(intact), edits ?? []).toString();
      expect(outcome(() => readJson(Buffer.from(text), maxValues))).toEqual(
        outcome(() => parseJson(text, { maxValues, maxDepth: 32 })),
      );
    }),
  );
});

test('a damaged config is read, or refused with a TorchError', () => {
  check(
    fc.property(damages, (edits) => {
      try {
        expect(parseConfig(damage(Buffer.from(rankerConfig), edits).toString()).input).toBeInstanceOf(Array);
      } catch (error) {
        expect(error).toBeInstanceOf(TorchError);
      }
    }),
  );
});

let client: Awaited<ReturnType<typeof open>>;
beforeAll(async () => {
  client = await open(['echo', 'words', 'plain', 'ranker'].map(file));
});
afterAll(() => client.server.close());

test('the server answers any names, in any damaged encoding, with a result or a 4xx', async () => {
  const pieces = [
    'x',
    'texts',
    'suffix',
    'table',
    'grid',
    'columns',
    'ARGS',
    'KWARGS',
    'INPUT',
    '__0',
    '[0]',
    '[-1]',
    '[*]',
    '.',
    '[',
    '__proto__',
  ];
  const name = fc
    .array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 3, size: 'xsmall' })
    .map((parts) => parts.join(''));
  const packers = { identity: (body) => body, gzip: gzipSync, deflate: deflateSync };
  const property = fc.asyncProperty(
    fc.constantFrom('echo', 'words', 'plain', 'ranker'),
    requests,
    fc.tuple(name, name, name),
    fc.constantFrom(...Object.keys(packers)),
    fc.option(damages, { freq: 2 }),
    async (model, inputs, names, encoding, edits) => {
      const { body, jsonLength } = encode(inputs, names);
      const headers = { 'Content-Encoding': encoding, 'Inference-Header-Content-Length': jsonLength };
      const reply = await client.post(
        `/v2/models/${model}/infer`,
        damage(packers[encoding](body), edits ?? []),
        headers,
      );
      expect([200, 400, 413], reply.text).toContain(reply.status);
      expect(parseJson(reply.text)).toHaveProperty(reply.status === 200 ? 'outputs' : 'error');
    },
  );
  await check(property, Math.min(runs, 20_000));
});
