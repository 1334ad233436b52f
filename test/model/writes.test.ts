import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSync } from '../../dist/index.js';
import { modelPath } from '../helpers/index.js';

const methods = readFileSync(modelPath('state/writes.py'), 'utf8').match(/(?<=def )(cache|state)_\w+/g);

test.each(methods)('%s is classified as its name says', (name) => {
  const model = loadSync(modelPath('state/writes'));
  expect(model.stateful).toBe(false);
  expect(model.method(`writer.${name}`).stateful).toBe(name.startsWith('state'));
  expect([model.stateful, model.method('forward').stateful]).toEqual([name.startsWith('state'), false]);
});

test('forward sees a write by a method that was asked for after it was optimised', async () => {
  const model = loadSync(modelPath('state/writes'));
  expect((await model.forward()).toArray()).toEqual([1, 1]);
  await model.method('writer.state_through_a_view').call([2, 3]);
  expect((await model.forward()).toArray()).toEqual([6, 1]);
});
