// Compares a new file's answers to raw input with those of the library that a Python user would run.
import type { Model } from '../model/model.js';
import { isPlainObject } from '../support/objects.js';
import { shorten } from '../support/text.js';
import {
  classifier,
  detector,
  embedder,
  reranker,
  type TranscribeOptions,
  tagger,
  transcriber,
} from '../tasks/index.js';
import { preparePicture } from '../tasks/pictures/pixel-values.js';
import { imageSettings } from '../tasks/pictures/settings.js';
import { TextReader } from '../tasks/text/reader.js';
import type { TextOrPair } from '../tokenizer/encode.js';
import { Tensor } from '../values/tensor/tensor.js';

/** Besides the tasks, the two steps that prepare their input. Those are checked on more than the model need read. */
const SUBJECTS = {
  pixels: (model: Model) => async (file: Buffer) =>
    (await preparePicture(imageSettings(model), file, 'A sample')).pixelValues.data,
  tokens: (model: Model) => async (text: TextOrPair) => {
    const reader = new TextReader(model);
    const settings = { prompt: reader.promptNamed(), truncate: true, signal: undefined, nameOf: () => 'A sample' };
    return Array.from((await reader.read([text], settings))[0]?.input_ids.data ?? [], Number).join();
  },
  embed: (model: Model) => embedder(model).embed,
  rerank: (model: Model) => reranker(model).rerank,
  classify: (model: Model) => classifier(model).classify,
  entities: (model: Model) => tagger(model).entities,
  detect: (model: Model) => detector(model).detect,
  transcribe: (model: Model) => (file: Buffer, options: TranscribeOptions) =>
    transcriber(model).transcribe(file, options),
};

/** Rounding may change the order of these results, so each that Python gave is looked for among all of ours. */
const RANKED: readonly string[] = ['rerank', 'classify', 'detect'];

/** Pictures are prepared in float32, whatever the model's dtype. */
const PIXEL_TOLERANCE = 1e-4;

/** As `expect_task` in python/exporter/archive.py writes it. */
export interface TaskCheck {
  task: keyof typeof SUBJECTS;
  arguments: unknown[];
  /** Only the fields that it has are compared. A vector is a tensor here. */
  result: unknown;
  reference: string;
}

function inVector(actual: Float32Array, { data }: Tensor<'float32'>, path: string, tolerance: number) {
  if (actual.length !== data.length) return `${path} has ${actual.length} values, and not ${data.length}`;
  const scale = data.reduce((most, each) => Math.max(most, Math.abs(each)), 0);
  const error = data.reduce((most, each, index) => Math.max(most, Math.abs(each - (actual[index] as number))), 0);
  return error <= tolerance * scale ? undefined : `${path} is off by ${error.toPrecision(2)}`;
}

function isClose(actual: unknown, expected: number, path: string, tolerance: number): boolean {
  // Pictures are under 1,000 pixels here, and rounding may tip a corner into the next pixel.
  const allowed = path.includes('.box.') ? 1 + 1000 * tolerance : tolerance * Math.max(Math.abs(expected), 1);
  return path.endsWith('.index') ? actual === expected : Math.abs(Number(actual) - expected) <= allowed;
}

function differenceOf(actual: unknown, expected: unknown, path: string, tolerance: number): string | undefined {
  if (Tensor.isTensor(expected))
    return inVector(actual as Float32Array, expected as Tensor<'float32'>, path, tolerance);
  if (Array.isArray(expected) && (actual as unknown[]).length !== expected.length) {
    return `${path} has ${(actual as unknown[]).length} items, and not ${expected.length}`;
  }
  if (Array.isArray(expected) || isPlainObject(expected)) {
    const inner = ([key, item]: [string, unknown]) =>
      differenceOf(Object(actual)[key], item, `${path}.${key}`, tolerance);
    return Object.entries(expected).map(inner).find(Boolean);
  }
  if (typeof expected === 'number' ? isClose(actual, expected, path, tolerance) : actual === expected) return undefined;
  return `${path} is ${shorten(JSON.stringify(actual), 200)}, and not ${shorten(JSON.stringify(expected), 200)}`;
}

function inRanked(actual: unknown[], expected: unknown[], tolerance: number): string | undefined {
  const lacking = expected.find((item) => actual.every((each) => differenceOf(each, item, '', tolerance)));
  return lacking === undefined ? undefined : `result has nothing like ${JSON.stringify(lacking)}`;
}

export async function inTasks(model: Model, checks: readonly TaskCheck[], tolerance: number) {
  for (const { task, arguments: args, result, reference } of checks) {
    const actual: unknown = await Reflect.apply(SUBJECTS[task](model), undefined, args);
    const difference = RANKED.includes(task)
      ? inRanked(actual as unknown[], result as unknown[], tolerance)
      : differenceOf(actual, result, 'result', task === 'pixels' ? PIXEL_TOLERANCE : tolerance);
    if (difference) return `beside ${reference}, for ${task} the ${difference}`;
  }
  return undefined;
}
