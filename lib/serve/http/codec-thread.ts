// The entry of a thread that reads and writes large JSON.
import { parentPort } from 'node:worker_threads';
import { detailsOf, type FailureKind, toProtocolError } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import { compact, type InferResponse } from '../protocol/messages.js';
import { decodeRequest } from './decode-request.js';
import { encodeResponse, type ResponseOptions } from './encode-response.js';

export type Job =
  | { readonly body: Uint8Array; readonly jsonLength: number | undefined; readonly limits: RequestLimits }
  | { readonly options: ResponseOptions; readonly response: InferResponse };

export type Done =
  { readonly value: unknown } | { readonly kind: FailureKind; readonly message: string; readonly details: string };

/** The value, and the buffers in it that can move without a copy. */
function work(job: Job): [unknown, ArrayBuffer[]] {
  if ('options' in job) {
    const { json, blocks } = encodeResponse(job.options, job.response);
    const bytes = new TextEncoder().encode(json as string);
    return [{ json: bytes, blocks }, [bytes.buffer as ArrayBuffer]];
  }
  const { buffer, byteOffset, length } = job.body;
  const request = decodeRequest(Buffer.from(buffer, byteOffset, length), job.jsonLength, job.limits);
  const inputs = request.inputs.map(compact);
  const buffers = inputs.flatMap(({ datatype, data }) => (datatype === 'BYTES' ? [] : (data.buffer as ArrayBuffer)));
  return [{ ...request, inputs }, [...new Set(buffers)]];
}

parentPort?.on('message', (job: Job) => {
  try {
    const [value, buffers] = work(job);
    parentPort?.postMessage({ value } satisfies Done, buffers);
  } catch (thrown) {
    const { kind, message } = toProtocolError(thrown);
    parentPort?.postMessage({ kind, message, details: detailsOf(thrown) } satisfies Done);
  }
});
