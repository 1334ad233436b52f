// Reads and writes the bodies of inference requests. Large JSON goes to worker threads, so that the event loop stays free.
import { join } from 'node:path';
import { usableCpus } from '../../runtime/cpus.js';
import { threadPool } from '../../support/thread-pool.js';
import { ProtocolError } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import { compact, type InferRequest, type InferResponse } from '../protocol/messages.js';
import type { Fields } from '../protocol/read-request.js';
import type { CodecResult, CodecTask } from './codec-thread.js';
import { decodeRequest } from './decode-request.js';
import { type EncodedResponse, encodeResponse, isBinary } from './encode-response.js';
import { type FieldsSource, readBodyFields } from './read-fields.js';

/** Each takes a few milliseconds. Smaller JSON is handled on the event loop, which is faster than handing it over. */
const LARGE_JSON_BYTES = 2 ** 18;
const LARGE_JSON_ELEMENTS = 2 ** 14;

// One core is left for the event loop.
const THREADS = Math.min(Math.max(usableCpus() - 1, 1), 4);
const pool = threadPool<CodecTask, CodecResult>(join(__dirname, 'codec-thread.js'), THREADS);

/** Piscina replaces a crashed thread only when a new task arrives, so this trivial task restarts a waiting queue. */
const WAKE_UP: CodecTask = { body: new Uint8Array(), jsonLength: undefined, limits: { maxElements: 0, maxValues: 0 } };

async function runInPool<T>(task: CodecTask, transferList: ArrayBuffer[] = []): Promise<T> {
  const result = await pool.run(task, { transferList }).catch((crash) => {
    if (pool.queueSize > 0) pool.run(WAKE_UP).catch(() => {});
    throw crash;
  });
  if ('value' in result) return result.value as T;
  throw new ProtocolError(result.kind, result.message, { cause: result.details });
}

/** If `ownsBody`, the body may be transferred to a thread, which leaves it empty. */
export function decodeInferBody(
  body: Buffer,
  jsonLength: number | undefined,
  { maxElements, maxValues }: RequestLimits,
  ownsBody: boolean,
): InferRequest | Promise<InferRequest> {
  const limits = { maxElements, maxValues };
  if ((jsonLength ?? body.length) < LARGE_JSON_BYTES) return decodeRequest(body, jsonLength, limits);
  return runInPool({ body, jsonLength, limits }, transferListOf(body, ownsBody));
}

/** The same for the body of one of OpenAI's routes. */
export function decodeFieldsBody(source: FieldsSource, ownsBody: boolean): Promise<Fields> {
  if (source.body.length < LARGE_JSON_BYTES) return readBodyFields(source);
  return runInPool(source, transferListOf(source.body, ownsBody));
}

const transferListOf = (body: Uint8Array, ownsBody: boolean) =>
  ownsBody && body.length === body.buffer.byteLength ? [body.buffer as ArrayBuffer] : [];

export function encodeInferBody(
  request: InferRequest,
  response: InferResponse,
): EncodedResponse | Promise<EncodedResponse> {
  let elements = 0;
  for (const { name, data } of response.outputs) if (!isBinary(request, name)) elements += data.length;
  if (elements < LARGE_JSON_ELEMENTS) return encodeResponse(request, response);
  const options = { id: request.id, outputs: request.outputs, binaryOutput: request.binaryOutput };
  return runInPool({ options, response: { ...response, outputs: response.outputs.map(compact) } });
}
