import { expect, test } from 'vitest';
import { tokenizer } from '../../dist/generate/index.js';
import { tagger } from '../../dist/tasks/index.js';
import { expectClose } from '../helpers/index.js';
import { open, refused, rounding, textAnswers } from './support.js';

test("entities are those of transformers' pipeline, at places that JavaScript can slice", async () => {
  const { entities } = tagger(await open('entities'));
  for (const { text, entities: expected } of textAnswers.entities)
    expectClose(await entities(text), expected, rounding);
  expect(await entities('')).toEqual([]);
  expect(await entities(' \n')).toEqual([]);
});

test('a text of many windows gets the entities that the pipeline finds when it reads the text whole', async () => {
  const model = await open('local_entities');
  for (const { text, entities } of textAnswers.local_entities) {
    expect(tokenizer(model).encode(text).length).toBeGreaterThan(tokenizer(model).maxLength);
    expectClose(await tagger(model).entities(text), entities, rounding);
  }
});

test('bad input is refused, and a signal ends the work', async () => {
  const { entities } = tagger(await open('entities'));
  await refused(entities(['a']), /^text: expected a string/);
  await refused(entities('a'.repeat(10_000_001)), /the limit is 10000000/);
  await expect(entities('a '.repeat(100_000), { signal: AbortSignal.abort('left') })).rejects.toBe('left');
});
