// The log-mel spectrogram of a recording of any length, as Whisper's feature extractor makes it of the whole at once.
// The file's `features` method takes one window's length, so a longer recording goes through it in blocks.
import type { Model } from '../../model/model.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Recording } from './recording.js';
import { joined, refusal } from './samples.js';
import type { Whisper } from './whisper.js';

/** The extractor raises each value to 8 decades below the loudest of the whole recording, and divides by 4. */
const RANGE = 2;
/** The extractor's value for no sound at all, plus room for rounding. */
const SILENCE = -1.5 + 1e-4;
/** A recording with more blocks, which is about 10 minutes, is read twice, so that memory does not grow with it. */
const KEPT_BLOCKS = 20;

interface Block {
  /** For each mel band, the values of consecutive frames. */
  readonly bands: readonly Float32Array[];
  /** Which frames of the recording it has. */
  readonly start: number;
  readonly end: number;
}

export class Spectrogram {
  /** A recording that fits one window is padded to its length. */
  frames = 0;
  seconds = 0;
  readonly windowFrames: number;
  #loudest = -Infinity;
  #held: Block[] = [];
  /** The blocks after the held ones, where those are not all. */
  #rest: AsyncGenerator<Block> | undefined;

  constructor(
    private readonly model: Model,
    private readonly audio: Whisper['audio'],
    private readonly recording: Recording,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.windowFrames = Math.floor(audio.maxSamples / audio.hopLength);
  }

  get isSilent(): boolean {
    return this.#loudest <= SILENCE;
  }

  /** Goes through the whole recording, because even its first window depends on its loudest moment. */
  async measure(): Promise<void> {
    for await (const block of this.#blocks()) {
      for (const band of block.bands) this.#loudest = Math.max(this.#loudest, maximumOf(band));
      if (!Number.isFinite(this.#loudest)) throw refusal('its samples are far too large. They must be from -1 to 1.');
      this.frames = block.end;
      if (this.#rest || this.#held.push(block) <= KEPT_BLOCKS) continue;
      this.#held = [];
      this.#rest = this.#blocks();
    }
  }

  /** The encoder's input from this frame on, with zeros after the recording's end. `start` may only grow. */
  async window(start: number): Promise<Tensor> {
    const { windowFrames } = this;
    const end = Math.min(start + windowFrames, this.frames);
    while ((this.#held.at(-1)?.end ?? 0) < end) {
      const next = await this.#rest?.next();
      if (!next || next.done) throw refusal('it was changed while it was being read.');
      this.#held.push(next.value);
    }
    this.#held = this.#held.filter((block) => block.end > start);
    const bandCount = this.#held[0]?.bands.length ?? 0;
    const values = new Float32Array(bandCount * windowFrames);
    const floor = this.#loudest - RANGE;
    for (const block of this.#held) {
      const [from, to] = [Math.max(start, block.start), Math.min(end, block.end)];
      for (const [index, band] of block.bands.entries()) {
        const offset = index * windowFrames - start;
        for (let frame = from; frame < to; frame++) {
          values[offset + frame] = Math.max(band[frame - block.start] as number, floor);
        }
      }
    }
    return new Tensor('float32', [1, bandCount, windowFrames], values);
  }

  /** Ends the second reading of a long recording, and with it any thread that decodes. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#rest?.return(undefined);
  }

  async *#blocks(): AsyncGenerator<Block> {
    const { maxSamples, frameLength, hopLength, sampleRate } = this.audio;
    // A frame is centred on its sample, and the extractor mirrors the recording at both ends to fill those there.
    const reach = frameLength >> 1;
    // The frames at the edges of a call of `features` would read that call's own mirrored samples, and are not used.
    const margin = Math.ceil(frameLength / hopLength);
    const blockFrames = this.windowFrames - 2 * margin;
    let parts: Float32Array[] = [];
    let [length, start] = [0, 0];

    /** Makes the next `count` frames, and leaves the samples from the first that the frame after them reads. */
    const cut = async (count: number): Promise<Block> => {
      const samples = joined(parts);
      const input = new Float32Array(maxSamples);
      input.set(samples.subarray(0, (count - 1) * hopLength + frameLength), margin * hopLength - reach);
      parts = [samples.subarray(count * hopLength)];
      start += count;
      return { bands: await this.#features(input, margin, count), start: start - count, end: start };
    };

    for await (const part of this.recording(this.signal)) {
      parts.push(part);
      length += part.length;
      while (length - start * hopLength > maxSamples) {
        if (start === 0)
          parts.unshift(
            joined(parts)
              .slice(1, reach + 1)
              .reverse(),
          );
        yield await cut(blockFrames);
      }
    }
    this.seconds = length / sampleRate;
    if (start === 0) {
      const input = joined([...parts, new Float32Array(maxSamples - length)]);
      yield { bands: await this.#features(input, 0, this.windowFrames), start, end: this.windowFrames };
      return;
    }
    parts.push(
      joined(parts)
        .slice(-reach - 1, -1)
        .reverse(),
    );
    const frames = Math.floor(length / hopLength);
    while (start < frames) yield await cut(Math.min(blockFrames, frames - start));
  }

  /**
   * `features` raises quiet values relative to the loudest of its own call. That does no harm, since `window` raises
   * them further, relative to the loudest of the recording.
   */
  async #features(samples: Float32Array, first: number, count: number): Promise<Float32Array[]> {
    const method = this.model.method<[Tensor], { input_features: Tensor<'float32'> }>('features');
    const audio = new Tensor('float32', [1, samples.length], samples);
    const { data, shape } = (await method.run([audio], { signal: this.signal })).input_features;
    const [, bandCount = 0, frames = 0] = shape;
    return Array.from({ length: bandCount }, (_, band) => data.subarray(band * frames + first).subarray(0, count));
  }
}

/** NaN if any value is. */
function maximumOf(values: Float32Array): number {
  let most = -Infinity;
  for (let index = 0; index < values.length; index++) most = Math.max(most, values[index] as number);
  return most;
}
