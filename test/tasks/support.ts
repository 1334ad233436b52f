import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { load } from '../../dist/index.js';
import { expectError, modelPath, readAnswers } from '../helpers/index.js';

export const textAnswers = readAnswers('tasks/texts');
export const pictureAnswers = readAnswers('tasks/pictures');
export const rounding = { atol: 2e-5, rtol: 1e-4 };

export const taskFile = (name: string) => modelPath(`tasks/${name}.pt2`);
export const picturePath = (name: string) => modelPath(`tasks/pictures/${name}`);
export const picture = (name: string) => readFileSync(picturePath(name));

/** Loads one of models/tasks for the current test. */
export async function open(name: string) {
  const model = await load(taskFile(name), { device: 'cpu' });
  onTestFinished(() => model.dispose());
  return model;
}

/** Vectors and tensors as plain arrays, which `expectClose` compares alike. */
export const plain = (vectors) => vectors.map((each) => Array.from(each.data ?? each));

export const refused = (action, message) => expectError(action, { code: 'ERR_TORCH_ARGUMENT', message });
