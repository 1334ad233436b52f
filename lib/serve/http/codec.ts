import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { usableCpus } from '../../runtime/cpus.js';
import { ProtocolError } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import { compact, type InferRequest, type InferResponse } from '../protocol/messages.js';
import type { Done, Job } from './codec-thread.js';
import { decodeRequest } from './decode-request.js';
import { type EncodedResponse, encodeResponse, isBinary } from './encode-response.js';

/** Each is a few milliseconds of work. Less is done on the event loop, which is quicker than handing it over. */
const LARGE_JSON_BYTES = 2 ** 18;
const LARGE_JSON_ELEMENTS = 2 ** 14;

/** A thread that has had nothing to do for this long ends, and gives back the memory that large JSON takes. */
const IDLE_MS = 10_000;

/** Reads requests and writes answers. Large JSON goes to other threads, so that the health routes keep answering. */
export class Codec {
  readonly #limits: RequestLimits;
  readonly #idle = new Map<Worker, NodeJS.Timeout>();
  /** Jobs that wait for a thread, oldest first. */
  readonly #waiting: (() => void)[] = [];
  /** A core is left for the event loop. */
  #freeThreads = Math.min(Math.max(usableCpus() - 1, 1), 4);

  constructor({ maxElements, maxValues }: RequestLimits) {
    this.#limits = { maxElements, maxValues };
  }

  /** A body that `isOurs` may be moved to another thread, which leaves it empty. */
  decode(body: Buffer, jsonLength: number | undefined, isOurs: boolean): InferRequest | Promise<InferRequest> {
    const limits = this.#limits;
    if ((jsonLength ?? body.length) < LARGE_JSON_BYTES) return decodeRequest(body, jsonLength, limits);
    const isMovable = isOurs && body.length === body.buffer.byteLength;
    return this.#run({ body, jsonLength, limits }, isMovable ? [body.buffer as ArrayBuffer] : []);
  }

  encode(request: InferRequest, response: InferResponse): EncodedResponse | Promise<EncodedResponse> {
    let elements = 0;
    for (const { name, data } of response.outputs) if (!isBinary(request, name)) elements += data.length;
    if (elements < LARGE_JSON_ELEMENTS) return encodeResponse(request, response);
    const options = { id: request.id, outputs: request.outputs, binaryOutput: request.binaryOutput };
    return this.#run({ options, response: { ...response, outputs: response.outputs.map(compact) } });
  }

  async #run<T>(job: Job, moved: ArrayBuffer[] = []): Promise<T> {
    if (this.#freeThreads > 0) this.#freeThreads--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let done: Done;
    try {
      const worker = this.#takeWorker();
      worker.postMessage(job, moved);
      // This rejects if the thread fails, as it does when it runs out of memory. The next job then starts another.
      [done] = await once(worker, 'message');
      this.#rest(worker);
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#freeThreads++;
    }
    if ('value' in done) return done.value as T;
    throw new ProtocolError(done.kind, done.message, { cause: done.details });
  }

  #takeWorker(): Worker {
    const [worker = new Worker(join(__dirname, 'codec-thread.js'), { execArgv: [] })] = this.#idle.keys();
    clearTimeout(this.#idle.get(worker));
    this.#idle.delete(worker);
    worker.ref();
    return worker;
  }

  #rest(worker: Worker): void {
    const end = () => {
      this.#idle.delete(worker);
      void worker.terminate();
    };
    worker.unref();
    this.#idle.set(worker, setTimeout(end, IDLE_MS).unref());
  }
}
