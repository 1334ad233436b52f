// Turns decoded sound into what a model reads: one channel, at the model's rate.
import { Resampler } from './resampler.js';
import { assertDuration, assertRate, refusal, type Target } from './samples.js';

/** Converting this many samples takes about a millisecond. */
const PIECE = 2 ** 14;

/** Takes one recording, part by part. */
export class Converter {
  #source: { rate: number; resampler: Resampler } | undefined;
  #length = 0;

  constructor(private readonly target: Target) {}

  get seconds(): number {
    return this.#source ? this.#length / this.#source.rate : 0;
  }

  /** Works only when asked for the next piece, so that the event loop can turn in between. */
  *push(channels: readonly Float32Array[], rate: number): Generator<Float32Array> {
    const length = channels[0]?.length ?? 0;
    if (length === 0) return;
    assertRate(rate);
    this.#source ??= { rate, resampler: new Resampler(rate, this.target.sampleRate) };
    if (rate !== this.#source.rate) throw refusal('its sample rate changes on the way. Convert it to one rate.');
    assertDuration((this.#length + length) / rate, this.target);
    for (let start = 0; start < length; start += PIECE) {
      yield this.#source.resampler.push(this.#mean(channels.map((each) => each.subarray(start, start + PIECE))));
    }
  }

  end(): Float32Array {
    return this.#source?.resampler.end() ?? new Float32Array();
  }

  #mean(channels: readonly Float32Array[]): Float32Array {
    const mono = new Float32Array(channels[0]?.length ?? 0);
    for (let index = 0; index < mono.length; index++) {
      let sum = 0;
      for (const channel of channels) sum += channel[index] as number;
      if (!Number.isFinite(sum)) throw refusal(`sample ${this.#length + index} is ${sum}, and must be from -1 to 1.`);
      mono[index] = sum / channels.length;
    }
    this.#length += mono.length;
    return mono;
  }
}
