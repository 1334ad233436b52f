// Turns a caller's sound into a stream of mono samples at the model's rate.
import { once } from 'node:events';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { types } from 'node:util';
import { Worker } from 'node:worker_threads';
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { messageOf } from '../../support/text.js';
import { argumentError } from '../../values/input/mismatch.js';
import { readOptions, wholeNumber } from '../../values/input/options.js';
import { Converter } from './converter.js';
import { FileDecoder } from './decoding.js';
import type { Question, Reply, ThreadData } from './decoding-thread.js';
import { readHeader } from './header.js';
import { assertDuration, MAX_CHANNELS, MAX_RATE, MIN_RATE, refusal, type Target } from './samples.js';

/** Each call reads the recording from its start. */
export type Recording = (signal: AbortSignal | undefined) => AsyncGenerator<Float32Array>;

const MAX_FILE_BYTES = 2 ** 31;
/** Input up to this size is copied, so that the caller may reuse its memory. Copying more would stall the event loop. */
const COPIED_BYTES = 2 ** 24;
/** A WAV file up to this size is read in less time than a thread takes to start. */
const SMALL_WAV_BYTES = 2 ** 22;
const MESSAGE_BYTES = 2 ** 20;

/** Lets the event loop turn after each piece. */
async function* paced(pieces: Iterable<Float32Array> | AsyncIterable<Float32Array>, signal: AbortSignal | undefined) {
  for await (const piece of pieces) {
    yield piece;
    await nextTurn();
    signal?.throwIfAborted();
  }
}

/** The file has a thread to itself, so a decoder that hangs or crashes on it reaches no other caller. */
async function* decodeOnThread(file: Uint8Array, workerData: ThreadData, signal: AbortSignal | undefined) {
  // The process's own flags are not meant for the thread, and the MP3 decoder prints its complaints.
  const worker = new Worker(join(__dirname, 'decoding-thread.js'), { workerData, execArgv: [], stderr: true });
  const crash = new AbortController();
  worker.on('error', (error) => crash.abort(refusal(`the file cannot be decoded: ${messageOf(error)}`, error)));
  worker.stderr.resume();
  const stop = signal ? AbortSignal.any([signal, crash.signal]) : crash.signal;
  async function* send(bytes: Uint8Array | undefined) {
    for (let question: Question = { bytes }; ; question = 'more') {
      worker.postMessage(question);
      const [reply] = (await once(worker, 'message', { signal: stop }).catch(() => stop.throwIfAborted())) as [Reply];
      if ('code' in reply) throw new TorchError(reply.code, reply.message);
      yield reply.samples;
      if (!reply.hasMore) return;
    }
  }
  try {
    for (let start = 0; start < file.length; start += MESSAGE_BYTES) {
      // A view would be sent together with all of its buffer.
      yield* send(new Uint8Array(file.subarray(start, start + MESSAGE_BYTES)));
    }
    yield* send(undefined);
  } finally {
    void worker.terminate();
  }
}

function fromFile(given: Uint8Array, target: Target): Recording {
  if (given.length > MAX_FILE_BYTES) {
    throw refusal(`the file has ${given.length} bytes, and the limit is ${MAX_FILE_BYTES}. Split it, or compress it.`);
  }
  const header = readHeader(given);
  assertDuration(header.seconds, target);
  const file = (given.length > COPIED_BYTES ? given : new Uint8Array(given)).subarray(header.start, header.end);
  if (header.format !== 'wav' || file.length > SMALL_WAV_BYTES) {
    return (signal) => decodeOnThread(file, [header, target], signal);
  }
  return async function* (signal) {
    const decoder = new FileDecoder(header, target);
    yield* paced(decoder.push(file), signal);
    yield* decoder.push(undefined);
  };
}

function fromSamples(given: readonly Float32Array[], rate: number, target: Target): Recording {
  const { length, byteLength } = given[0] as Float32Array;
  assertDuration(length / rate, target);
  const channels = byteLength * given.length > COPIED_BYTES ? given : given.map((each) => each.slice());
  return async function* (signal) {
    const converter = new Converter(target);
    yield* paced(converter.push(channels, rate), signal);
    yield converter.end();
  };
}

function readChannels(value: unknown, where: string): Float32Array[] {
  const channels: unknown[] = Array.isArray(value) ? value.slice(0, MAX_CHANNELS + 1) : [value];
  const arrays = channels.filter(types.isFloat32Array);
  if (arrays.length !== channels.length || arrays.length === 0 || arrays.length > MAX_CHANNELS) {
    throw argumentError(where, `a Float32Array, or one for each of up to ${MAX_CHANNELS} channels`, value);
  }
  if (arrays.some(({ length }) => length !== arrays[0]?.length)) throw refusal('its channels differ in length.');
  return arrays;
}

/** Refuses at once whatever can be told without decoding. */
export function readRecording(sound: unknown, target: Target): Recording {
  if (types.isFloat32Array(sound)) return fromSamples([sound], target.sampleRate, target);
  if (types.isUint8Array(sound)) return fromFile(sound, target);
  if (types.isAnyArrayBuffer(sound)) return fromFile(new Uint8Array(sound), target);
  if (isPlainObject(sound)) {
    const checks = { samples: readChannels, sampleRate: wholeNumber(MIN_RATE, MAX_RATE) };
    const { samples, sampleRate } = readOptions('sound', sound, checks);
    if (samples && sampleRate) return fromSamples(samples, sampleRate, target);
  }
  const expected = "a file's bytes, a Float32Array or { samples, sampleRate }";
  throw argumentError('sound', expected, sound, typeof sound === 'string' ? 'Read the file first.' : undefined);
}
