import { assertCharacters } from '../generate/tokenizer.js';
import { argumentError, reading } from '../values/input/mismatch.js';
import { abortSignal, anyText, flag, readOptions, wholeNumber } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import { inChunks } from './common/chunks.js';
import type { Picture, TaskOptions } from './common/inputs.js';
import { Runner } from './common/runner.js';
import { oncePerModel, requireTask } from './common/task.js';
import { preparePicture } from './pictures/pixel-values.js';
import { imageSettings } from './pictures/settings.js';
import { TextReader, type Usage } from './text/reader.js';

export interface EmbedOptions extends TaskOptions {
  /** The name of one of the model's prompts, such as `query`. Default: the model's default prompt, if it has one. */
  prompt?: string;
  /** Keeps this many of a vector's first values, as `truncate_dim` does. They are not normalised again. */
  dimensions?: number;
  /** Cuts a text that is too long for the model. By default it is refused. */
  truncate?: boolean;
}

export interface Embedder {
  /** A vector for each text or picture. One input gives a list of one. */
  embed(inputs: string | Picture | readonly (string | Picture)[], options?: EmbedOptions): Promise<Float32Array[]>;
}

const CHECKS = { prompt: anyText, dimensions: wholeNumber(1), truncate: flag, signal: abortSignal };

/** @internal */
export function embedderOn(runner: Runner) {
  const { model } = runner;
  const seesPictures = requireTask(model, ['embeddings', 'image-embeddings'], 'embed') === 'image-embeddings';
  const readsTexts = !seesPictures || model.methods.includes('text');

  async function embed(inputs: unknown, options?: EmbedOptions, usage?: Usage): Promise<Float32Array[]> {
    const { prompt: promptName, dimensions, truncate, signal } = readOptions('options', options, CHECKS);
    const isList = Array.isArray(inputs);
    const items: unknown[] = isList ? reading('inputs', () => Array.from(inputs)) : [inputs];
    const nameOf = (index: number) => (isList ? `inputs[${index}]` : 'The input');
    const isText = (index: number) => typeof items[index] === 'string';
    for (const [index, item] of items.entries()) {
      if (typeof item === 'string' && !readsTexts)
        throw argumentError(nameOf(index), 'a picture, since this model reads no text', item);
      if (typeof item === 'string') assertCharacters(item, nameOf(index));
      else if (!seesPictures) throw argumentError(nameOf(index), 'a string, since this model reads no pictures', item);
    }
    // Pictures need no tokenizer, so they work without its optional package.
    const needsReader = promptName !== undefined || items.some((_, index) => isText(index));
    const texts = readsTexts && needsReader ? new TextReader(model) : undefined;
    if (promptName !== undefined && !texts) throw argumentError('options.prompt', 'none for pictures', promptName);
    const prompt = texts?.promptNamed(promptName);

    async function vectorOf(method: string, request: Record<string, unknown>, stop: AbortSignal | undefined) {
      const { data } = (await runner.run<{ embedding: Tensor<'float32'> }>(method, request, stop)).embedding;
      if (dimensions === undefined || dimensions <= data.length) return data.slice(0, dimensions);
      throw argumentError('options.dimensions', `at most the model's own ${data.length}`, dimensions);
    }

    return await inChunks(items.length, signal, async (indices, stop) => {
      const read = texts ? indices.filter(isText) : [];
      const settings = { prompt, truncate, usage, signal: stop, nameOf: (at: number) => nameOf(read[at] as number) };
      const requests = await texts?.read(
        read.map((index) => items[index] as string),
        settings,
      );
      const vectors = indices.map(async (index) => {
        const request = requests?.[read.indexOf(index)];
        if (texts && request) return await vectorOf(texts.method, request, stop);
        const { pixelValues } = await preparePicture(imageSettings(model), items[index], nameOf(index), stop);
        return await vectorOf('forward', { pixel_values: pixelValues }, stop);
      });
      return await Promise.all(vectors);
    });
  }

  return { embed };
}

/** Embeds texts or pictures, with a file that was exported for embeddings or image-embeddings. */
export const embedder = oncePerModel((model): Embedder => {
  const { embed } = embedderOn(new Runner(model));
  return { embed: (inputs, options) => embed(inputs, options) };
});
