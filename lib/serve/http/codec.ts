// Reads and writes the bodies of the infer route. Large JSON goes to worker threads, so that the event loop stays free.
import { join } from 'node:path';
import { Piscina } from 'piscina';
import { usableCpus } from '../../runtime/cpus.js';
import { ProtocolError } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import { compact, type InferRequest, type InferResponse } from '../protocol/messages.js';
import type { CodecResult, CodecTask } from './codec-thread.js';
import { decodeRequest } from './decode-request.js';
import { type EncodedResponse, encodeResponse, isBinary } from './encode-response.js';

/** Each takes a few milliseconds. Smaller JSON is handled on the event loop, which is faster than handing it over. */
const LARGE_JSON_BYTES = 2 ** 18;
const LARGE_JSON_ELEMENTS = 2 ** 14;

/** Threads start on demand. An idle thread does not keep the process alive, and ends to give back its heap. */
const pool = new Piscina<CodecTask, CodecResult>({
  filename: join(__dirname, 'codec-thread.js'),
  minThreads: 0,
  // One core is left for the event loop.
  maxThreads: Math.min(Math.max(usableCpus() - 1, 1), 4),
  idleTimeout: 10_000,
  stricterFIFO: true,
  recordTiming: false,
  // The server's own flags, such as --input-type, are not meant for these threads.
  execArgv: [],
});
// Piscina reports a thread that fails to start as an event. `destroy` fails the waiting tasks; the pool stays usable.
pool.on('error', () => void pool.destroy());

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
  const isTransferable = ownsBody && body.length === body.buffer.byteLength;
  return runInPool({ body, jsonLength, limits }, isTransferable ? [body.buffer as ArrayBuffer] : []);
}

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
