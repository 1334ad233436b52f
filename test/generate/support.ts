import { onTestFinished } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { modelPath, readAnswers } from '../helpers/index.js';

export const answers = { ...readAnswers('generate/tiny'), ...readAnswers('generate/own') };
export const fileOf = (name: string) => modelPath(`generate/${name}.pt2`);

/** A generator over a model that is disposed of when the test ends. */
export async function open(name: string, options = {}, loadOptions = {}) {
  const model = await load(fileOf(name), { device: 'cpu', ...loadOptions });
  onTestFinished(() => model.dispose());
  return { model, lm: generator(model, options) };
}

export async function read(generation) {
  const tokens = [];
  for await (const token of generation) tokens.push(token);
  return {
    ids: tokens.map(({ id }) => id),
    text: tokens.map(({ text }) => text).join(''),
    reason: generation.finishReason,
  };
}

/** The ids for a recorded case, as many as it has. */
export async function idsFor(lm, { prompt, tokens }, options = {}) {
  return (await read(lm.generate(prompt, { maxTokens: tokens.length, ...options }))).ids;
}
