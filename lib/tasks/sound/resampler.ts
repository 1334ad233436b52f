// Band-limited resampling with a windowed sinc. The filter is torchaudio's default, which transformers' pipeline uses.
import { joined } from './samples.js';

/** How many of the sinc's zero crossings the Hann window spans on each side. */
const ZERO_CROSSINGS = 6;
/** The cut-off, as a share of the lower of the two Nyquist frequencies. */
const ROLLOFF = 0.99;

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** Takes a recording piece by piece. The result does not depend on where it was cut. */
export class Resampler {
  /** `#from` samples go in for every `#to` that come out. */
  readonly #from: number;
  readonly #to: number;
  /** The cut-off, as a share of the input's Nyquist frequency. */
  readonly #cutoff: number;
  /** How many input samples on each side of an output sample count. */
  readonly #reach: number;
  /** One for each way in which an output sample can lie between two input samples. Made when first needed. */
  readonly #filters: (Float32Array | undefined)[];
  /** The input that is still needed, from the first sample that the next output sample reads. */
  #held: Float32Array;
  #taken = 0;
  #given = 0;

  constructor(fromRate: number, toRate: number) {
    this.#from = fromRate / gcd(fromRate, toRate);
    this.#to = toRate / gcd(fromRate, toRate);
    this.#cutoff = ROLLOFF * Math.min(toRate / fromRate, 1);
    this.#reach = Math.ceil(ZERO_CROSSINGS / this.#cutoff);
    this.#filters = new Array(this.#to).fill(undefined);
    this.#held = new Float32Array(this.#reach - 1);
  }

  push(samples: Float32Array): Float32Array {
    if (this.#from === this.#to) return samples;
    this.#taken += samples.length;
    return this.#filterUpTo(this.#taken - this.#reach, samples);
  }

  /** The last samples, for which silence follows the recording. */
  end(): Float32Array {
    return this.#filterUpTo(this.#taken, new Float32Array(this.#reach));
  }

  /** Makes the output samples that lie before the input sample `limit`. */
  #filterUpTo(limit: number, more: Float32Array): Float32Array {
    const [from, to, first] = [this.#from, this.#to, this.#given];
    const input = joined([this.#held, more]);
    const output = new Float32Array(Math.max(Math.ceil((limit * to) / from) - first, 0));
    let phase = (first * from) % to;
    let offset = 0;
    for (let index = 0; index < output.length; index++) {
      const filter = this.#filters[phase] ?? this.#makeFilter(phase);
      let sum = 0;
      for (let tap = 0; tap < filter.length; tap++) sum += (filter[tap] as number) * (input[offset + tap] as number);
      output[index] = sum;
      offset += Math.floor((phase + from) / to);
      phase = (phase + from) % to;
    }
    this.#given += output.length;
    this.#held = input.subarray(offset);
    return output;
  }

  #makeFilter(phase: number): Float32Array {
    const filter = new Float32Array(2 * this.#reach).map((_, tap) => {
      const distance = (tap + 1 - this.#reach - phase / this.#to) * this.#cutoff;
      if (Math.abs(distance) >= ZERO_CROSSINGS) return 0;
      const angle = Math.PI * distance;
      const sinc = angle === 0 ? 1 : Math.sin(angle) / angle;
      return this.#cutoff * sinc * Math.cos(angle / ZERO_CROSSINGS / 2) ** 2;
    });
    this.#filters[phase] = filter;
    return filter;
  }
}
