// Gives jobs to the tokenizers' thread. The library has no synchronous way to encode, so a synchronous caller blocks
// until that thread has answered. Both kinds of caller thus run the same code, and get the same ids.
import { MessageChannel, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { addon } from '../bridge/addon.js';
import { untilAborted } from '../support/abort.js';
import { TorchError } from '../support/errors.js';
import { optionalPackage } from '../support/optional-package.js';
import { messageOf } from '../support/text.js';
import { type Backend, LIBRARY } from './library.js';
import type { Jobs, Message, Reply, WorkerData } from './worker.js';

type Args<Name extends keyof Jobs> = Jobs[Name] extends (backend: Backend, ...args: infer Rest) => unknown
  ? Rest
  : never;
type Result<Name extends keyof Jobs> = Awaited<ReturnType<Jobs[Name]>>;
type Job = Omit<Message & { kind: 'job' }, 'id'>;

/** A thread that cannot start or that runs out of memory wakes nobody. No job takes nearly this long. */
const MAX_BLOCKING_MS = 120_000;

const lost = (reason: string) => new TorchError('ERR_TORCH_EXECUTION', `The tokenizers' thread ${reason}`);

class Thread {
  /** The tokenizers whose files this thread has been sent. */
  readonly opened = new Set<number>();
  readonly #worker: Worker;
  readonly #blocking = new MessageChannel();
  readonly #hasReply = new Int32Array(new SharedArrayBuffer(4));
  readonly #waiting = new Map<number | undefined, { resolve(reply: Reply): void; reject(error: Error): void }>();
  #jobs = 0;

  constructor() {
    const library = optionalPackage<string>(LIBRARY, require.resolve);
    const workerData: WorkerData = { library, blockingPort: this.#blocking.port2, hasReply: this.#hasReply };
    // The process's own flags, such as --input-type, could stop a worker from starting.
    const options = { workerData, transferList: [this.#blocking.port2], execArgv: [] };
    this.#worker = new Worker(`${__dirname}/worker.js`, options);
    this.#worker.on('message', (reply: Reply) => {
      this.#waiting.get(reply.id)?.resolve(reply);
      this.#waiting.delete(reply.id);
      if (this.#waiting.size === 0) this.#worker.unref();
    });
    this.#worker.on('error', (error) => this.#end(lost(`failed: ${messageOf(error)}`)));
    this.#worker.on('exit', () => this.#end(lost('has ended.')));
    // It keeps the process alive only while it has a job.
    this.#worker.unref();
  }

  post(message: Message): void {
    this.#worker.postMessage(message);
  }

  /** An abort rejects at once, and the job ends before its next text. */
  async run(job: Job, signal: AbortSignal | undefined): Promise<Reply> {
    signal?.throwIfAborted();
    const id = this.#jobs++;
    this.post({ ...job, id });
    const reply = new Promise<Reply>((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
    this.#worker.ref();
    try {
      return await untilAborted(reply, signal);
    } catch (error) {
      this.post({ kind: 'cancel', tokenizer: job.tokenizer, id });
      throw error;
    }
  }

  runSync(job: Job): Reply {
    Atomics.store(this.#hasReply, 0, 0);
    this.post({ ...job, id: undefined });
    // A notification that was meant for the job before can arrive late, so the flag decides.
    while (Atomics.wait(this.#hasReply, 0, 0, MAX_BLOCKING_MS) === 'ok');
    const reply = receiveMessageOnPort(this.#blocking.port1)?.message as Reply | undefined;
    if (reply) return reply;
    throw this.#end(lost('does not answer.'));
  }

  /** The next job starts a new thread. */
  #end(error: TorchError): TorchError {
    if (thread === this) thread = undefined;
    for (const { reject } of this.#waiting.values()) reject(error);
    this.#waiting.clear();
    void this.#worker.terminate();
    return error;
  }
}

let thread: Thread | undefined;
let tokenizers = 0;

const unused = new FinalizationRegistry<number>((tokenizer) => {
  if (thread?.opened.delete(tokenizer)) thread.post({ kind: 'close', tokenizer });
});

function resultOf(reply: Reply): unknown {
  if ('result' in reply) return reply.result;
  throw reply.isOfFile
    ? new TorchError('ERR_TORCH_MODEL_FILE', `The model's tokenizer.json cannot be read: ${reply.problem}`)
    : new TorchError('ERR_TORCH_ARGUMENT', `The tokenizer cannot read this text: ${reply.problem}`);
}

/** One tokenizer.json on the tokenizers' thread, which begins to read it at once. */
export class ThreadedTokenizer {
  readonly #id = tokenizers++;
  /** Settles when the file has been read, or has failed, which the next job reports. */
  readonly ready: Promise<void>;

  constructor(readonly file: Uint8Array) {
    // If the library is missing, or has no build for this platform, the caller learns it here.
    optionalPackage(LIBRARY);
    this.#thread();
    unused.register(this, this.#id);
    // Reading the file leaves some tens of MiB free in that thread's heap, which no other thread can use.
    this.ready = this.run('ready', []).then(addon().trimHeap, () => {});
  }

  async run<Name extends keyof Jobs>(name: Name, args: Args<Name>, signal?: AbortSignal): Promise<Result<Name>> {
    return resultOf(await this.#thread().run({ kind: 'job', tokenizer: this.#id, name, args }, signal)) as Result<Name>;
  }

  runSync<Name extends keyof Jobs>(name: Name, args: Args<Name>): Result<Name> {
    return resultOf(this.#thread().runSync({ kind: 'job', tokenizer: this.#id, name, args })) as Result<Name>;
  }

  #thread(): Thread {
    thread ??= new Thread();
    if (!thread.opened.has(this.#id)) thread.post({ kind: 'open', tokenizer: this.#id, file: this.file });
    thread.opened.add(this.#id);
    return thread;
  }
}
