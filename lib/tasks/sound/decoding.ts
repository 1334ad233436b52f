// Decodes a sound file with audio-decode, a little at a time, so that the whole recording is never in memory.
import { optionalPackage } from '../../support/optional-package.js';
import { messageOf } from '../../support/text.js';
import { Converter } from './converter.js';
import { damaged, type Header } from './header.js';
import type { Target } from './samples.js';

/** With no bytes, a decoder gives what it has left, and ends. */
type Decode = (bytes?: Uint8Array) => Promise<{ channelData: Float32Array[]; sampleRate: number }>;

/** A few bytes of a compressed file can stand for seconds of silence, so its decoder gets few at a time. */
const FEED_BYTES = { wav: 2 ** 16, mp3: 2 ** 14, oga: 2 ** 12, opus: 2 ** 12, webm: 2 ** 12, flac: 2 ** 10 };
/** A decoder that has lost its place keeps all further bytes, and copies them for each feed. */
const MAX_FEEDS_WITHOUT_SOUND = 2048;
/** Codecs round a recording's length to their frames. Only FLAC states it to the sample. */
const SLACK_SECONDS = 0.05;

/** Takes a file's bytes in order, from `header.start` to `header.end`. */
export class FileDecoder {
  readonly #converter: Converter;
  #decode: Decode | undefined;
  #feedsWithoutSound = 0;

  constructor(
    private readonly header: Header,
    target: Target,
  ) {
    this.#converter = new Converter(target);
  }

  /** Gives mono samples at the target's rate. No bytes mean the end of the file. */
  async *push(bytes: Uint8Array | undefined): AsyncGenerator<Float32Array> {
    const step = FEED_BYTES[this.header.format];
    for (let start = 0; bytes && start < bytes.length; start += step) {
      // The decoders take `slice` for a copy, which that of a Buffer is not.
      yield* await this.#feed(new Uint8Array(bytes.subarray(start, start + step)));
    }
    if (bytes) return;
    yield* await this.#feed(undefined);
    const [found, stated] = [this.#converter.seconds, this.header.seconds];
    if (found < stated - (this.header.format === 'flac' ? 0 : SLACK_SECONDS)) {
      throw damaged(`only ${found.toFixed(2)} of its ${stated.toFixed(2)} seconds can be decoded`);
    }
    if (found === 0 && this.header.format !== 'wav') throw damaged('no sound can be decoded');
    yield this.#converter.end();
  }

  async #feed(bytes: Uint8Array | undefined): Promise<Iterable<Float32Array>> {
    if (!this.#decode) {
      optionalPackage('audio-decode', require.resolve);
      const { default: decoders } = await import('audio-decode');
      this.#decode = await decoders[this.header.format]();
      if (this.header.prefix) await this.#feed(this.header.prefix);
    }
    const { channelData, sampleRate } = await this.#decode(bytes).catch((error) => {
      throw damaged(messageOf(error), error);
    });
    this.#feedsWithoutSound = channelData.length > 0 ? 0 : this.#feedsWithoutSound + 1;
    if (this.#feedsWithoutSound > MAX_FEEDS_WITHOUT_SOUND) {
      throw damaged(`nothing can be decoded after ${this.#converter.seconds.toFixed(2)} seconds`);
    }
    return this.#converter.push(channelData, sampleRate);
  }
}
