// Whisper's sequential algorithm for long recordings: read a window, and go on from the last timestamp of the answer.
import { CALLER_CHECKS } from '../formats/manifest/generation.js';
import { type GeneratorStats, generator, type TextGenerator } from '../generate/generator.js';
import { tokenizer } from '../generate/index.js';
import { type GeneratorOptions, readGeneratorSettings, withOverrides } from '../generate/options.js';
import type { Model } from '../model/model.js';
import { abortSignal, oneOf, readOptions, satisfying, text } from '../values/input/options.js';
import type { Sound, TaskOptions } from './common/inputs.js';
import { oncePerModel } from './common/task.js';
import { Turns } from './common/turns.js';
import { readRecording } from './sound/recording.js';
import { readAnswer } from './sound/segments.js';
import { Spectrogram } from './sound/spectrogram.js';
import { Whisper } from './sound/whisper.js';

export interface TranscribeOptions extends TaskOptions {
  /** What is spoken, as a code such as `de` or an English name. Default: the model's own, or else it is detected. */
  language?: string;
  /** `translate` gives English. Default: the model's own. */
  task?: 'transcribe' | 'translate';
  /** 1 is greedy, and fastest. Default: the model's own, or else 5, as in transformers' pipeline. */
  beams?: number;
  /** A longer recording is refused. Default 10,800, which is three hours. */
  maxSeconds?: number;
}

/** Times are in seconds from the start of the recording. */
export interface Segment {
  start: number;
  end: number;
  text: string;
}

export interface Transcript {
  /** The segments' texts, joined. Whisper usually begins each with a space. */
  text: string;
  /** The code of the spoken language. It is `und` where there was no sound to detect it from. */
  language: string;
  /** The recording's length in seconds. */
  duration: number;
  segments: Segment[];
}

export interface Transcriber {
  /** Reads all of a recording. Do not change a sound of more than 16 MiB before the result has come. */
  transcribe(sound: Sound, options?: TranscribeOptions): Promise<Transcript>;
}

const CHECKS = {
  language: text,
  task: oneOf(['transcribe', 'translate']),
  beams: CALLER_CHECKS.beams,
  maxSeconds: satisfying<number>('a number above 0', (value) => typeof value === 'number' && value > 0),
  signal: abortSignal,
};

const MAX_SECONDS = 3 * 60 * 60;
/** The encoder halves the frames, and there is a timestamp for each that is left. */
const FRAMES_PER_TIMESTAMP = 2;

/** @internal The server makes its own, to give the generator's options. */
export class WhisperTranscriber implements Transcriber {
  readonly #model: Model;
  readonly #whisper: Whisper;
  readonly #generator: TextGenerator;
  readonly #turns: Turns;

  constructor(model: Model, options?: GeneratorOptions) {
    this.#model = model;
    this.#whisper = new Whisper(model);
    const { maxBatchSize, maxQueueSize } = readGeneratorSettings(model.manifest, options);
    // Recordings wait for their turn here, so that none is refused halfway by the generator's queue.
    this.#turns = new Turns(maxBatchSize, maxQueueSize);
    this.#generator = generator(model, { ...options, maxQueueSize: Infinity });
  }

  async transcribe(sound: Sound, options?: TranscribeOptions): Promise<Transcript> {
    const whisper = this.#whisper;
    const given = readOptions('options', options, CHECKS);
    const { language, task, beams = whisper.beams, maxSeconds = MAX_SECONDS, signal } = given;
    signal?.throwIfAborted();
    const startTokens = whisper.startTokens(language, task);
    const recording = readRecording(sound, { sampleRate: whisper.audio.sampleRate, maxSeconds });

    using _turn = await this.#turns.take(signal);
    await using spectrogram = new Spectrogram(this.#model, whisper.audio, recording, signal);
    await Promise.all([spectrogram.measure(), tokenizer(this.#model).prepareDecoding()]);
    // Whisper makes up words for a recording with no sound in it.
    const segments = spectrogram.isSilent ? [] : await this.#segments(spectrogram, startTokens, beams, signal);
    return {
      text: segments.map((segment) => segment.text).join(''),
      language: whisper.languageOf(startTokens),
      duration: spectrogram.seconds,
      segments,
    };
  }

  /** The generator's, in which each window of a recording is a request. */
  stats(): GeneratorStats {
    const stats = this.#generator.stats();
    return { ...stats, queued: stats.queued + this.#turns.waiting };
  }

  /** Where `startTokens` leaves the language to the model, its pick in the first window is written there. */
  async #segments(spectrogram: Spectrogram, startTokens: (number | number[])[], beams: number, signal?: AbortSignal) {
    const { timestamps, audio } = this.#whisper;
    const onPick = (language: number) => startTokens.splice(1, 1, language);
    const secondsAt = (frame: number) => (frame * audio.hopLength) / audio.sampleRate;
    const segments: Segment[] = [];
    for (let seek = 0, window = 0; seek < spectrogram.frames; window++) {
      const options = {
        inputs: { input_features: await spectrogram.window(seek) },
        maxTokens: this.#whisper.maxTokens(window, startTokens.length),
        // Whisper's `generate` does not sample, whatever generation_config.json says.
        temperature: 0,
        beams,
        signal,
      };
      const overrides = { startTokens: [...startTokens], timestamps, onPick };
      const answer: number[] = [];
      for await (const { id } of this.#generator.generate([], withOverrides(options, overrides))) answer.push(id);

      const { spans, resumeAt } = readAnswer(answer, timestamps.firstToken);
      const frameAt = (timestamp: number) => seek + timestamp * FRAMES_PER_TIMESTAMP;
      const windowEnd = seek + spectrogram.windowFrames;
      for (const span of spans) {
        const start = secondsAt(frameAt(span.start));
        const latest = Math.max(Math.min(secondsAt(windowEnd), spectrogram.seconds), start);
        const end = span.end === undefined ? latest : secondsAt(frameAt(span.end));
        segments.push({ start, end, text: tokenizer(this.#model).decode(span.tokens) });
      }
      seek = resumeAt ? frameAt(resumeAt) : windowEnd;
    }
    return segments;
  }
}

/** Transcribes recordings with a Whisper from `libtorch-node export`. Concurrent calls share the model's steps. */
export const transcriber = oncePerModel((model): Transcriber => new WhisperTranscriber(model));
