// The thread that decodes one file. It makes a piece only when asked, so it never runs ahead of its reader.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { TorchError, type TorchErrorCode } from '../../support/errors.js';
import { FileDecoder } from './decoding.js';
import type { Header } from './header.js';
import { joined, type Target } from './samples.js';

export type ThreadData = [Header, Target];
/** 'more' goes on with the last bytes. No bytes mean the end of the file. */
export type Question = 'more' | { bytes: Uint8Array | undefined };
/** A failure is sent and not thrown, because an error loses its class on the way between threads. */
export type Reply = { samples: Float32Array; hasMore: boolean } | { code: TorchErrorCode; message: string };

const REPLY_SAMPLES = 2 ** 18;

const port = parentPort as MessagePort;
const decoder = new FileDecoder(...(workerData as ThreadData));
let pieces: AsyncGenerator<Float32Array>;

async function answer(question: Question): Promise<Reply> {
  if (question !== 'more') pieces = decoder.push(question.bytes);
  const parts: Float32Array[] = [];
  for (let length = 0; length < REPLY_SAMPLES; ) {
    const { done, value } = await pieces.next();
    if (done) return { samples: joined(parts), hasMore: false };
    parts.push(value);
    length += value.length;
  }
  return { samples: joined(parts), hasMore: true };
}

port.on('message', async (question: Question) => {
  try {
    port.postMessage(await answer(question));
  } catch (error) {
    if (!(error instanceof TorchError)) throw error;
    port.postMessage({ code: error.code, message: error.message } satisfies Reply);
  }
});
