// The thread that holds every tokenizer. The library encodes on libuv's threads, and its results are unpacked here.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../support/text.js';
import { decodingTable } from './decode.js';
import { encodeAll } from './encode.js';
import type { Backend, Library } from './library.js';
import { locate } from './locate.js';
import { paced } from './pacing.js';
import { split } from './split.js';

export interface WorkerData {
  /** The path of the library. */
  readonly library: string;
  /** Takes the replies for which the other thread blocks. */
  readonly blockingPort: MessagePort;
  /** Is set to 1 once there is such a reply. */
  readonly hasReply: Int32Array;
}

const jobs = {
  /** Is answered once the file has been read. */
  ready: () => {},
  encode: encodeAll,
  locate,
  split,
  decodingTable: async (backend: Backend, file: Uint8Array) => decodingTable(backend, textOf(file)),
};

export type Jobs = typeof jobs;

/** A job without an `id` is one for which the other thread blocks. */
export type Message = { tokenizer: number } & (
  | { kind: 'open'; file: Uint8Array }
  | { kind: 'close' }
  | { kind: 'cancel'; id: number }
  | { kind: 'job'; id: number | undefined; name: keyof Jobs; args: unknown[] }
);

export type Reply = { id: number | undefined } & ({ result: unknown } | { problem: string; isOfFile: boolean });

const { library, blockingPort, hasReply } = workerData as WorkerData;
/** For a file that cannot be read, the reason. */
const backends = new Map<number, Backend | string>();
/** The ids of the jobs that are running and still wanted. */
const wanted = new Set<number | undefined>();

const textOf = (file: Uint8Array) => new TextDecoder().decode(file);

function open(file: Uint8Array): Backend | string {
  try {
    const backend = (require(library) as Library).Tokenizer.fromString(textOf(file));
    // A file keeps whatever truncation and padding were last used with it. transformers ignores them too.
    backend.disableTruncation();
    backend.disablePadding();
    return backend;
  } catch (error) {
    return messageOf(error);
  }
}

async function run({ tokenizer, id, name, args }: Message & { kind: 'job' }): Promise<Reply> {
  const backend = backends.get(tokenizer) as Backend | string;
  if (typeof backend === 'string') return { id, problem: backend, isOfFile: true };
  wanted.add(id);
  try {
    // A caller that blocks its event loop does not wait behind the long texts of others.
    const view = id === undefined ? backend : paced(backend, () => !wanted.has(id));
    return { id, result: await Reflect.apply(jobs[name], undefined, [view, ...args]) };
  } catch (error) {
    return { id, problem: messageOf(error), isOfFile: false };
  } finally {
    wanted.delete(id);
  }
}

function wake(): void {
  Atomics.store(hasReply, 0, 1);
  Atomics.notify(hasReply, 0);
}

// A thread that is blocked cannot see this one's 'exit' event.
process.on('exit', wake);

parentPort?.on('message', async (message: Message) => {
  if (message.kind === 'open') backends.set(message.tokenizer, open(message.file));
  else if (message.kind === 'close') backends.delete(message.tokenizer);
  else if (message.kind === 'cancel') wanted.delete(message.id);
  else if (message.id !== undefined) parentPort?.postMessage(await run(message));
  else {
    blockingPort.postMessage(await run(message));
    wake();
  }
});
