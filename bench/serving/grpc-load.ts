// Load over gRPC, straight on HTTP/2: a full client would take more of the machine than the server does.
import { once } from 'node:events';
import { type ClientHttp2Session, connect } from 'node:http2';
import { messageType } from '../../dist/serve/grpc/schema.js';
import type { Answer, Load, Turn } from '../../scripts/serving.js';

const HEADERS = {
  ':method': 'POST',
  ':path': '/inference.GRPCInferenceService/ModelInfer',
  'content-type': 'application/grpc',
  te: 'trailers',
};

/** A message has a byte that says whether it is compressed, and then its length. */
const PREFIX_BYTES = 5;

/** One row, in raw contents. */
export function grpcRequest(model: string, row: number[]): Buffer {
  const inputs = [{ name: 'INPUT__0', datatype: 'FP32', shape: [1, row.length] }];
  const raw_input_contents = [Buffer.from(Float32Array.from(row).buffer)];
  const message = messageType('InferRequest').encode({ model_name: model, inputs, raw_input_contents }).finish();
  const framed = Buffer.concat([Buffer.alloc(PREFIX_BYTES), message]);
  framed.writeUInt32BE(message.length, 1);
  return framed;
}

export function grpcScores(body: Buffer): number[] {
  const { raw_output_contents } = messageType('InferResponse').toObject(
    messageType('InferResponse').decode(body.subarray(PREFIX_BYTES)),
  );
  return [...new Float32Array(new Uint8Array(raw_output_contents[0]).buffer)];
}

/** The status is 200 for a call that ends with OK. */
function call(session: ClientHttp2Session, request: Buffer): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let status = 500;
    session
      .request(HEADERS)
      .on('data', (chunk: Buffer) => chunks.push(chunk))
      .on('trailers', (trailers) => {
        if (trailers['grpc-status'] === '0') status = 200;
      })
      .on('end', () => resolve({ status, body: Buffer.concat(chunks) }))
      .on('error', reject)
      .end(request);
  });
}

/** As `keepBusy`. The callers share one connection, as those of a gRPC client do. */
export async function keepBusyOverGrpc({ port, connections, milliseconds }: Load, turn: Turn): Promise<number> {
  const session = connect(`http://127.0.0.1:${port}`);
  await once(session, 'connect');
  const start = performance.now();
  const caller = async () => {
    while (performance.now() - start < milliseconds) await turn((request) => call(session, request));
  };
  try {
    await Promise.all(Array.from({ length: connections }, caller));
    return (performance.now() - start) / 1000;
  } finally {
    session.destroy();
  }
}
