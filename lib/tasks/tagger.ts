import { tokenizer } from '../generate/tokenizer.js';
import type { Located } from '../tokenizer/locate.js';
import { abortSignal, readOptions } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import { inChunks } from './common/chunks.js';
import type { TaskOptions } from './common/inputs.js';
import { Runner } from './common/runner.js';
import { labelsOf, oncePerModel, requireTask } from './common/task.js';
import { type Entity, entitiesOf } from './text/entities.js';

export interface Tagger {
  /** The entities of a text of any length, in their order. */
  entities(text: string, options?: TaskOptions): Promise<Entity[]>;
}

/** For a model that states no limit. */
const DEFAULT_WINDOW = 512;

/** The model reads the tokens from `start` to `end`, and its labels count from `from` to `to`. */
interface Window {
  start: number;
  end: number;
  from: number;
  to: number;
}

/** Windows overlap by a quarter, and a token is labelled in the one where it is farther from the edge. */
function windowsOf(count: number, size: number): Window[] {
  const margin = Math.floor(size / 8);
  const windows: Window[] = [];
  for (let from = 0; from < count; ) {
    const start = Math.max(from - margin, 0);
    const end = Math.min(start + size, count);
    const to = end === count ? end : end - margin;
    windows.push({ start, end, from, to });
    from = to;
  }
  return windows;
}

function encodedOf({ ids, before, after, typeIds }: Located, { start, end }: Window) {
  const own = Array.from(ids.subarray(start, end));
  const types = typeIds.toSpliced(before.length, 1, ...own.map(() => typeIds[before.length] as number));
  return { ids: [...before, ...own, ...after], typeIds: types };
}

/** @internal */
export function taggerOn(runner: Runner): Tagger {
  const { model } = runner;
  requireTask(model, ['token-classification'], 'find entities');
  const [texts, labels] = [tokenizer(model), labelsOf(model)];
  const maxLength = Number.isFinite(texts.maxLength) ? texts.maxLength : DEFAULT_WINDOW;
  return {
    async entities(text, options) {
      const { signal } = readOptions('options', options, { signal: abortSignal });
      const located = await texts.locate(text, signal);
      const { ids, before, after } = located;
      const [classes, scores] = [new Uint32Array(ids.length), new Float32Array(ids.length)];

      async function label(window: Window, stop: AbortSignal | undefined): Promise<void> {
        const request = texts.requestOf(encodedOf(located, window));
        const { probabilities } = await runner.run<{ probabilities: Tensor<'float32'> }>('forward', request, stop);
        for (let token = window.from; token < window.to; token++) {
          const offset = (before.length + token - window.start) * labels.length;
          const row = probabilities.data.subarray(offset, offset + labels.length);
          const best = row.reduce((most, score, index) => (score > (row[most] as number) ? index : most), 0);
          classes[token] = best;
          scores[token] = row[best] as number;
        }
      }

      const windows = windowsOf(ids.length, Math.max(maxLength - before.length - after.length, 1));
      await inChunks(windows.length, signal, (indices, stop) =>
        Promise.all(indices.map((index) => label(windows[index] as Window, stop))),
      );
      return entitiesOf(text, { ...located, classes, scores }, labels);
    },
  };
}

/** Finds names and other entities, with a file that was exported for token-classification. */
export const tagger = oncePerModel((model) => taggerOn(new Runner(model)));
