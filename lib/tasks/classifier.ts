import { assertCharacters, type TextInputs } from '../generate/tokenizer.js';
import { argumentError } from '../values/input/mismatch.js';
import { abortSignal, anyText, flag, readOptions, wholeNumber } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Picture, TaskOptions } from './common/inputs.js';
import { Runner } from './common/runner.js';
import { bestFirst, labelsOf, oncePerModel, requireTask } from './common/task.js';
import { preparePicture } from './pictures/pixel-values.js';
import { imageSettings } from './pictures/settings.js';
import { TextReader } from './text/reader.js';

export interface ClassifyOptions extends TaskOptions {
  /** How many of the best labels to give. Default 5. */
  topK?: number;
  /** A second text, for a model that classifies pairs, such as a hypothesis. */
  pair?: string;
  /** Cuts a text that is too long for the model. By default it is refused. */
  truncate?: boolean;
}

export interface Classification {
  label: string;
  /** A probability, or for a regression the model's own number. */
  score: number;
}

export interface Classifier {
  /** The best label first. */
  classify(input: string | Picture, options?: ClassifyOptions): Promise<Classification[]>;
}

const CHECKS = { topK: wholeNumber(1), pair: anyText, truncate: flag, signal: abortSignal };
const DEFAULT_TOP_K = 5;

type Scores = { logits: Tensor<'float32'>; probabilities?: Tensor<'float32'> };

/** @internal */
export function classifierOn(runner: Runner) {
  const { model } = runner;
  const task = requireTask(model, ['text-classification', 'image-classification'], 'classify');
  const [labels, reader] = [labelsOf(model), task === 'text-classification' && new TextReader(model)];

  async function requestOf(input: unknown, { pair, truncate, signal }: ClassifyOptions, name: string) {
    if (!reader) {
      if (pair !== undefined) throw argumentError('options.pair', 'none for a picture', pair);
      return { pixel_values: (await preparePicture(imageSettings(model), input, name, signal)).pixelValues };
    }
    if (typeof input !== 'string') throw argumentError('text', 'a string, since this model reads no pictures', input);
    // transformers' pipeline takes an empty second text for none.
    const text = pair ? ([input, pair] as const) : input;
    assertCharacters(text, name);
    const [request] = await reader.read([text], { prompt: undefined, truncate, signal, nameOf: () => name });
    return request as TextInputs;
  }

  return {
    async classify(
      input: unknown,
      options?: ClassifyOptions,
      name = reader ? 'The text' : 'The picture',
    ): Promise<Classification[]> {
      const given = readOptions('options', options, CHECKS);
      const request = await requestOf(input, given, name);
      const { logits, probabilities = logits } = await runner.run<Scores>('forward', request, given.signal);
      const all = labels.map((label, index) => ({ label, score: probabilities.data[index] as number }));
      return bestFirst(all, given.topK ?? DEFAULT_TOP_K);
    },
  };
}

/** Labels a text or a picture, with a file that was exported for text-classification or image-classification. */
export const classifier = oncePerModel((model): Classifier => {
  const { classify } = classifierOn(new Runner(model));
  return { classify: (input, options) => classify(input, options) };
});
