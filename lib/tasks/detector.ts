import { abortSignal, numberFrom, readOptions } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import type { Picture, TaskOptions } from './common/inputs.js';
import { Runner } from './common/runner.js';
import { labelsOf, oncePerModel, requireTask } from './common/task.js';
import { preparePicture } from './pictures/pixel-values.js';
import { imageSettings } from './pictures/settings.js';

export interface DetectOptions extends TaskOptions {
  /** Only objects with a higher score are given. Default 0.5, as in transformers' pipeline. */
  threshold?: number;
}

export interface Detection {
  label: string;
  score: number;
  /** In whole pixels of the upright picture. A box may reach beyond its edges. */
  box: { xmin: number; ymin: number; xmax: number; ymax: number };
}

export interface Detector {
  detect(picture: Picture, options?: DetectOptions): Promise<Detection[]>;
}

const CHECKS = {
  threshold: numberFrom(0, 1),
  signal: abortSignal,
};

/** `boxes` has the corners, as shares of the picture's width and height. */
type Found = { scores: Tensor<'float32'>; classes: Tensor<'int64'>; boxes: Tensor<'float32'> };

/** @internal */
export function detectorOn(runner: Runner): Detector {
  const { model } = runner;
  requireTask(model, ['object-detection'], 'detect objects');
  const labels = labelsOf(model);
  return {
    async detect(picture, options) {
      const { threshold = 0.5, signal } = readOptions('options', options, CHECKS);
      const { pixelValues, width, height } = await preparePicture(imageSettings(model), picture, 'The picture', signal);
      const { scores, classes, boxes } = await runner.run<Found>('forward', { pixel_values: pixelValues }, signal);
      const all = Array.from(scores.data, (score, index) => {
        // Adding 0 turns -0 into 0.
        const pixel = (corner: number, side: number) =>
          Math.trunc((boxes.data[4 * index + corner] as number) * side) + 0;
        const box = { xmin: pixel(0, width), ymin: pixel(1, height), xmax: pixel(2, width), ymax: pixel(3, height) };
        return { label: labels[Number(classes.data[index])] as string, score, box };
      });
      return all.filter(({ score }) => score > threshold);
    },
  };
}

/** Finds the objects in a picture, with a file that was exported for object-detection. */
export const detector = oncePerModel((model) => detectorOn(new Runner(model)));
