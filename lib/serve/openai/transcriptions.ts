// POST /v1/audio/transcriptions and /v1/audio/translations. A form's values are all texts, but for its file.
import type { Segment } from '../../tasks/index.js';
import { anyText, oneOf, satisfying } from '../../values/input/options.js';
import type { InferResponse } from '../protocol/messages.js';
import { type Content, detailedRequest, type Endpoint, jsonContent, numbersOf, textsOf } from './endpoint.js';
import { ignored, readFields, required, unsupported } from './fields.js';
import { toSrt, toVtt } from './subtitles.js';

interface Transcription {
  readonly task: string;
  readonly language: string;
  readonly duration: number;
  readonly text: string;
  readonly segments: readonly (Segment & { id: number })[];
}

/** OpenAI answers with a language's English name in lower case, though it takes a code. */
function languageName(code: string): string {
  const isCode = /^[a-z]{2,3}$/.test(code);
  return ((isCode && new Intl.DisplayNames('en', { type: 'language' }).of(code)) || code).toLowerCase();
}

const usageOf = (duration: number) => ({ type: 'duration', seconds: Math.ceil(duration) });

const FORMATS = {
  json: ({ text, duration }) => jsonContent({ text, usage: usageOf(duration) }),
  verbose_json: (all) => jsonContent({ ...all, language: languageName(all.language), usage: usageOf(all.duration) }),
  text: ({ text }) => ({ type: 'text/plain; charset=utf-8', body: `${text}\n` }),
  srt: ({ segments }) => ({ type: 'text/plain; charset=utf-8', body: toSrt(segments) }),
  vtt: ({ segments }) => ({ type: 'text/vtt; charset=utf-8', body: toVtt(segments) }),
} satisfies Record<string, (transcription: Transcription) => Content>;

const FIELDS = {
  model: ignored,
  file: satisfying<Uint8Array>('an uploaded file', (value) => value instanceof Uint8Array),
  language: anyText,
  response_format: oneOf(Object.keys(FORMATS) as (keyof typeof FORMATS)[]),
  temperature: (value: unknown, where: string) => unsupported(0)(Number(value), where),
  prompt: unsupported(''),
  timestamp_granularities: unsupported(['segment'], 'segment'),
  chunking_strategy: unsupported('auto'),
  stream: unsupported('false', 'False'),
  include: unsupported(),
  user: ignored,
};

function transcriptionOf(response: InferResponse, task: string): Transcription {
  const [starts, ends] = [numbersOf(response, 'starts'), numbersOf(response, 'ends')];
  return {
    task,
    language: textsOf(response, 'language').join(''),
    duration: numbersOf(response, 'duration')[0] ?? 0,
    text: textsOf(response, 'text').join('').trim(),
    segments: textsOf(response, 'texts').map((text, id) => ({ id, start: starts[id] ?? 0, end: ends[id] ?? 0, text })),
  };
}

function speechEndpoint(task: 'transcribe' | 'translate'): Endpoint {
  return {
    task: 'transcribe',
    takesForm: true,
    translate(given) {
      const { file, language, response_format = 'json' } = readFields(given, FIELDS);
      const request = detailedRequest({ audio: [required(file, 'file')] }, { language: language || undefined, task });
      return { request, content: (response) => FORMATS[response_format](transcriptionOf(response, task)) };
    },
  };
}

export const transcriptions = speechEndpoint('transcribe');
export const translations = speechEndpoint('translate');
