// What a file says about its Whisper, and the tokens with which a transcript is asked for.
import type { AudioSection } from '../../formats/manifest/audio.js';
import type { Model } from '../../model/model.js';
import { TorchError } from '../../support/errors.js';
import { argumentError } from '../../values/input/mismatch.js';
import { exportAgain, requireTask } from '../common/task.js';

export type Task = 'transcribe' | 'translate';
type Transcription = NonNullable<AudioSection['transcription']>;

/** The frames that all of OpenAI's checkpoints have. Files of manifest version 1 do not state theirs. */
const USUAL_FRAMES = { frameLength: 400, hopLength: 160 };

/** For a file of manifest version 1: the tokens that its tokenizer names, and the settings of OpenAI's checkpoints. */
function fromTokenizer(model: Model): Transcription {
  const file = model.extraFiles['tokenizer.json']?.toString() ?? '{}';
  const { added_tokens: added = [] } = JSON.parse(file) as { added_tokens?: { id: number; content: string }[] };
  const named = added.map(({ id, content }) => [content.slice(2, -2), id] as const);
  const noTimestamps = named.find(([name]) => name === 'notimestamps')?.[1];
  if (noTimestamps === undefined || model.manifest.get('generation')?.startTokens?.at(-1) !== noTimestamps) return {};
  const languages = named.filter(([name]) => /^[a-z]{2,3}$/.test(name));
  const english = new Intl.DisplayNames('en', { type: 'language' });
  return {
    languages: new Map(languages),
    languageNames: new Map(languages.map(([code]) => [String(english.of(code)).toLowerCase(), code])),
    tasks: new Map(named.filter(([name]) => name === 'transcribe' || name === 'translate')),
    timestamps: { firstToken: noTimestamps + 1, maxInitial: 50 },
    beams: 5,
  };
}

export class Whisper {
  readonly audio: Required<Omit<AudioSection, 'transcription'>>;
  readonly timestamps: NonNullable<Transcription['timestamps']>;
  readonly beams: number;
  readonly #settings: Transcription;
  /** The file's own: the start of a transcript, then a language or a choice of languages, then perhaps a task. */
  readonly #start: readonly (number | number[])[];

  constructor(model: Model) {
    requireTask(model, ['automatic-speech-recognition'], 'transcribe');
    const { sampleRate, maxSamples, transcription, ...frames } = model.manifest.get('audio') ?? {};
    if (!sampleRate || !maxSamples || !model.methods.includes('features')) {
      throw exportAgain('how its audio is prepared');
    }
    this.audio = { sampleRate, maxSamples, ...USUAL_FRAMES, ...frames };
    this.#settings = transcription ?? (frames.hopLength ? {} : fromTokenizer(model));
    const { timestamps, beams = 1 } = this.#settings;
    if (!timestamps) throw exportAgain("which tokens are timestamps, or does not hold Whisper's tokenizer");
    this.timestamps = timestamps;
    this.beams = beams;
    const { startTokens = [] } = model.manifest.get('generation') ?? {};
    this.#start = startTokens.filter((token) => token !== timestamps.firstToken - 1);
  }

  /** What the decoder reads first. Where the language is a list of tokens, the model is to detect it. */
  startTokens(language: string | undefined, task: Task | undefined): (number | number[])[] {
    const [first, ownLanguage, ownTask] = this.#start;
    if (first === undefined) throw exportAgain('how a transcript starts');
    if (ownLanguage === undefined) {
      if (language && !['en', 'english'].includes(language.toLowerCase())) {
        throw argumentError('options.language', 'en, since this model knows only English', language);
      }
      if (task === 'translate') throw cannot(task);
      return [first];
    }
    const languageToken = language === undefined ? ownLanguage : this.#languageToken(language);
    // As in transformers, a model that states no task gets none, unless the caller names a language.
    const wanted = task ?? (language && ownTask === undefined ? 'transcribe' : undefined);
    const taskToken = wanted ? this.#settings.tasks?.get(wanted) : ownTask;
    if (task && taskToken === undefined) throw cannot(task);
    return taskToken === undefined ? [first, languageToken] : [first, languageToken, taskToken];
  }

  /** The code of the language that these start tokens name. 'und' is ISO 639's code for an undetermined one. */
  languageOf([, token]: readonly (number | number[])[]): string {
    if (token === undefined) return 'en';
    return [...(this.#settings.languages ?? [])].find(([, id]) => id === token)?.[0] ?? 'und';
  }

  /** The most tokens for a window. transformers raises `max_length` by the start tokens again for each window. */
  maxTokens(window: number, startLength: number): number {
    const { maxTokens, maxLength = Infinity } = this.#settings;
    return maxTokens ?? maxLength + window * startLength;
  }

  #languageToken(language: string): number {
    const { languages = new Map<string, number>(), languageNames } = this.#settings;
    const name = language.toLowerCase();
    const token = languages.get(languageNames?.get(name) ?? name);
    if (token !== undefined) return token;
    const known = `This model knows ${[...languages.keys()].sort().join(', ') || 'only its own'}.`;
    throw argumentError('options.language', "a language's code or English name", language, known);
  }
}

const cannot = (task: Task) => new TorchError('ERR_TORCH_ARGUMENT', `options.task: this model cannot ${task}.`);
