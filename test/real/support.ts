import { onTestFinished } from 'vitest';
import { imageTensor, load } from '../../dist/index.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { readAnswers } from '../helpers/index.js';

/** Exports models/real/NAME.py if need be, and gives the answers it recorded. */
export function pythonAnswers(name: string) {
  exportReal(name);
  return readAnswers(realPath(name));
}

/** Loads an exported file for the current test. */
export async function loadReal(file: string, options = {}) {
  const model = await load(realPath(file), options);
  onTestFinished(() => model.dispose());
  return model;
}

export const imageNet = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], batch: true };

/** A recorded photograph as a model takes it. */
export function imageOf(pixels, options) {
  const [height, width, channels] = pixels.shape;
  return imageTensor(pixels.data, { width, height, channels, ...options });
}
