// A gRPC client with the protocol's messages as a general protobuf library reads and writes them.
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { parse } from 'protobufjs';
import { onTestFinished } from 'vitest';
import { start } from '../support.js';

const { root } = parse(
  `syntax = "proto3";
  message Parameter {
    oneof choice { bool bool_param = 1; int64 int64_param = 2; string string_param = 3; uint64 uint64_param = 5; }
  }
  message Contents {
    repeated bool bool_contents = 1; repeated int32 int_contents = 2; repeated int64 int64_contents = 3;
    repeated uint32 uint_contents = 4; repeated uint64 uint64_contents = 5; repeated float fp32_contents = 6;
    repeated double fp64_contents = 7; repeated bytes bytes_contents = 8;
  }
  message Tensor {
    string name = 1; string datatype = 2; repeated int64 shape = 3; map<string, Parameter> parameters = 4;
    Contents contents = 5;
  }
  message Request {
    string model_name = 1; string model_version = 2; string id = 3; map<string, Parameter> parameters = 4;
    repeated Tensor inputs = 5; repeated bytes raw_input_contents = 7;
  }
  message Response {
    string model_name = 1; string model_version = 2; string id = 3; repeated Tensor outputs = 5;
    repeated bytes raw_output_contents = 6;
  }
  message Streamed { string error_message = 1; Response infer_response = 2; }
  message Name { string name = 1; string second = 2; }
  message Flag { uint32 value = 1; }`,
  { keepCase: true },
);

const SERVICE = '/inference.GRPCInferenceService/';

export const encode = (name: string, fields) => {
  const type = root.lookupType(name);
  return Buffer.isBuffer(fields) ? fields : Buffer.from(type.encode(type.fromObject(fields)).finish());
};

export const decode = (name: string, bytes) => {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: String });
};

export const floatRequest = (model_name, value, rest = {}) => ({
  model_name,
  inputs: [{ name: 'x', datatype: 'FP32', shape: [1], contents: { fp32_contents: [value] } }],
  ...rest,
});

export const floatOf = (response) => response.raw_output_contents[0].readFloatLE();

function metadataOf(headers): Metadata {
  const metadata = new Metadata();
  for (const [key, value] of Object.entries<string>(headers)) metadata.set(key, value);
  return metadata;
}

export function grpcClientOf(address: string, secured = credentials.createInsecure(), options = {}) {
  const client = new Client(address, secured, {
    'grpc.enable_http_proxy': 0,
    'grpc.max_receive_message_length': -1,
    ...options,
  });
  onTestFinished(() => client.close());
  /** Resolves to the answer, or to the status of a call that failed. */
  const call = (method, from, to, fields, headers = {}, callOptions = {}) =>
    new Promise((resolve) => {
      const path = method.startsWith('/') ? method : SERVICE + method;
      const done = (error, answer) => resolve(error ? { code: error.code, details: error.details } : answer);
      client.makeUnaryRequest(
        path,
        (each) => encode(from, each),
        (bytes) => decode(to, bytes),
        fields,
        metadataOf(headers),
        callOptions,
        done,
      );
    });
  return {
    call,
    infer: (fields, headers = {}, callOptions = {}) =>
      call('ModelInfer', 'Request', 'Response', fields, headers, callOptions),
    flag: async (method, name = '') => (await call(method, 'Name', 'Flag', { name })).value ?? 0,
    stream(headers = {}) {
      const stream = client.makeBidiStreamRequest(
        `${SERVICE}ModelStreamInfer`,
        (each) => encode('Request', each),
        (bytes) => decode('Streamed', bytes),
        metadataOf(headers),
      );
      const answers = [];
      stream.on('data', (answer) => answers.push(answer)).on('error', () => {});
      const code = new Promise((resolve) => stream.on('status', (status) => setImmediate(resolve, status.code)));
      return { stream, answers, code };
    },
  };
}

export async function startGrpc(paths, options = {}) {
  const running = await start(paths, { grpcPort: 0, ...options });
  return { ...running, grpc: grpcClientOf(running.server.grpcAddress) };
}
