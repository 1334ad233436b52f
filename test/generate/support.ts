import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { archiveOf, recordsIn } from '../formats/exported/support.js';
import { modelPath, readAnswers } from '../helpers/index.js';

export const answers = {
  ...readAnswers('generate/tiny'),
  ...readAnswers('generate/families'),
  ...readAnswers('generate/own'),
};
export const fileOf = (name: string) => modelPath(`generate/${name}.pt2`);

export const FAMILIES = Object.keys(readAnswers('generate/families')).filter((name) => !name.endsWith('_beams'));

/** The bytes of a model's file, with some fields of one of its extra files replaced. */
export function withFields(name: string, file: string, fields: object): Buffer {
  const records = recordsIn(readFileSync(fileOf(name)));
  const changed = { ...JSON.parse(String(records[`extra/${file}`])), ...fields };
  return archiveOf({ ...records, [`extra/${file}`]: JSON.stringify(changed) });
}

export const withSettings = (name: string, generation: object) =>
  withFields(name, 'libtorch-node.json', { generation });

/** A generator over a model that is disposed of when the test ends. */
export async function open(source: string | Buffer, options = {}, loadOptions = {}) {
  const model = await load(typeof source === 'string' ? fileOf(source) : source, { device: 'cpu', ...loadOptions });
  onTestFinished(() => model.dispose());
  return { model, lm: generator(model, options) };
}

export async function tokensOf(generation) {
  const tokens = [];
  for await (const token of generation) tokens.push(token);
  return tokens;
}

export async function read(generation) {
  const tokens = await tokensOf(generation);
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
