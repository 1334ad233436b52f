// Each task of `libtorch-node/tasks` as named inputs, parameters and outputs.
import type { GeneratorOptions } from '../../../generate/options.js';
import { concatenated } from '../../../support/objects.js';
import { classifierOn } from '../../../tasks/classifier.js';
import { inChunks } from '../../../tasks/common/chunks.js';
import type { Runner } from '../../../tasks/common/runner.js';
import { detectorOn } from '../../../tasks/detector.js';
import { embedderOn } from '../../../tasks/embedder.js';
import { rerankerOn } from '../../../tasks/reranker.js';
import { taggerOn } from '../../../tasks/tagger.js';
import type { Usage } from '../../../tasks/text/reader.js';
import { WhisperTranscriber } from '../../../tasks/transcriber.js';
import type { NamedTensor } from '../../protocol/messages.js';
import { codePointsIn } from '../../protocol/offsets.js';
import type { Backend, TaskName } from '../backend.js';
import type { RawInputs } from './raw-inputs.js';

/** The task checks the values. */
type Options = { signal: AbortSignal };

export interface OpenTask {
  run(inputs: RawInputs, options: Options, usage: Usage): Promise<NamedTensor[]>;
  /** For a task that does not go through the runner's batchers. */
  stats?: Backend['stats'];
}

export interface ServedTask {
  readonly name: TaskName;
  readonly inputs: readonly string[];
  /** The option that each parameter stands for. */
  readonly parameters: Readonly<Record<string, string>>;
  open(runner: Runner, generating: GeneratorOptions): OpenTask;
}

const texts = (name: string, data: string[], shape = [data.length]): NamedTensor => ({
  name,
  datatype: 'BYTES',
  shape,
  data,
});
const floats = (name: string, values: ArrayLike<number>, shape = [values.length]): NamedTensor => ({
  name,
  datatype: 'FP32',
  shape,
  data: Float32Array.from(values),
});
const doubles = (name: string, values: number[]): NamedTensor => ({
  name,
  datatype: 'FP64',
  shape: [values.length],
  data: Float64Array.from(values),
});
export const integers = (name: string, values: number[], shape = [values.length]): NamedTensor => ({
  name,
  datatype: 'INT32',
  shape,
  data: Int32Array.from(values),
});

const column = <Item, Key extends keyof Item>(items: readonly Item[], key: Key) => items.map((item) => item[key]);

const labelled = (items: { label: string; score: number }[], shape?: number[]) => [
  texts('labels', column(items, 'label'), shape),
  floats('scores', column(items, 'score'), shape),
];

const embed = (inputs: string[]): ServedTask => ({
  name: 'embed',
  inputs,
  parameters: { prompt_name: 'prompt', dimensions: 'dimensions', truncate: 'truncate' },
  open(runner) {
    const embedder = embedderOn(runner);
    return {
      async run(given, options, usage) {
        const vectors = await embedder.embed(given.textsOrPictures(), options, usage);
        const width = vectors[0]?.length ?? 0;
        const data = concatenated(Float32Array, vectors);
        return [{ name: 'embedding', datatype: 'FP32', shape: [vectors.length, width], data }];
      },
    };
  },
});

const classify = (input: string): ServedTask => ({
  name: 'classify',
  inputs: [input],
  parameters: { top_k: 'topK', truncate: 'truncate' },
  open(runner) {
    const classifier = classifierOn(runner);
    return {
      async run(given, options) {
        const items = given.textsOrPictures();
        const rows = await inChunks(items.length, options.signal, (indices, signal = options.signal) =>
          Promise.all(
            indices.map((index) => classifier.classify(items[index], { ...options, signal }, `${input}[${index}]`)),
          ),
        );
        return labelled(rows.flat(), [rows.length, rows[0]?.length ?? 0]);
      },
    };
  },
});

const rerank: ServedTask = {
  name: 'rerank',
  inputs: ['query', 'passages'],
  parameters: { prompt_name: 'prompt', truncate: 'truncate' },
  open(runner) {
    const reranker = rerankerOn(runner);
    return {
      async run(given, options, usage) {
        const ranked = await reranker.rerank(given.text('query'), given.texts('passages'), options, usage);
        const inOrder = ranked.sort((a, b) => a.index - b.index);
        return [floats('scores', column(inOrder, 'score'))];
      },
    };
  },
};

const tag: ServedTask = {
  name: 'tag',
  inputs: ['text'],
  parameters: {},
  open(runner) {
    const tagger = taggerOn(runner);
    return {
      async run(given, options) {
        const text = given.text('text');
        const entities = await tagger.entities(text, options);
        let [unit, point] = [0, 0];
        const starts = entities.map(({ start }) => {
          point += codePointsIn(text.slice(unit, start));
          unit = start;
          return point;
        });
        const ends = entities.map((entity, index) => (starts[index] as number) + codePointsIn(entity.text));
        const places = [integers('starts', starts), integers('ends', ends)];
        return [...labelled(entities), ...places, texts('texts', column(entities, 'text'))];
      },
    };
  },
};

const detect: ServedTask = {
  name: 'detect',
  inputs: ['image'],
  parameters: { threshold: 'threshold' },
  open(runner) {
    const detector = detectorOn(runner);
    return {
      async run(given, options) {
        const found = await detector.detect(given.file('image'), options);
        const corners = found.flatMap(({ box }) => [box.xmin, box.ymin, box.xmax, box.ymax]);
        return [...labelled(found), integers('boxes', corners, [found.length, 4])];
      },
    };
  },
};

const transcribe: ServedTask = {
  name: 'transcribe',
  inputs: ['audio'],
  parameters: { language: 'language', task: 'task', num_beams: 'beams' },
  open({ model }, generating) {
    const transcriber = new WhisperTranscriber(model, generating);
    return {
      async run(given, options) {
        const { text, language, duration, segments } = await transcriber.transcribe(given.file('audio'), options);
        const whole = [texts('text', [text]), texts('language', [language]), doubles('duration', [duration])];
        const times = [doubles('starts', column(segments, 'start')), doubles('ends', column(segments, 'end'))];
        return [...whole, ...times, texts('texts', column(segments, 'text'))];
      },
      stats: () => ({ ...transcriber.stats(), checkCalls: 0, checkMs: 0 }),
    };
  },
};

/** By the task that a file was exported for. */
export const SERVED_TASKS: ReadonlyMap<string | undefined, ServedTask> = new Map([
  ['embeddings', embed(['text'])],
  ['image-embeddings', embed(['text', 'image'])],
  ['reranking', rerank],
  ['text-classification', classify('text')],
  ['image-classification', classify('image')],
  ['token-classification', tag],
  ['object-detection', detect],
  ['automatic-speech-recognition', transcribe],
]);
