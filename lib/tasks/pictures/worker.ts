// Runs on a worker thread: from a picture's bytes to the numbers that the model takes.
import { move } from 'piscina';
import type { ImageSettings } from '../../formats/manifest/image.js';
import { messageOf } from '../../support/text.js';
import { decode } from './decode.js';
import { axesOf } from './geometry.js';
import type { Header } from './header.js';
import { resample } from './resample.js';

export interface Task {
  header: Header;
  settings: ImageSettings;
}

/** The planes of the picture, or why its file could not be decoded. */
export type Reply = Float32Array | string;

export default async function prepare({ header, settings }: Task): Promise<unknown> {
  const decoded = await decode(header).catch(messageOf);
  if (typeof decoded === 'string') return decoded;
  const axes = axesOf(header, settings);
  const { data, step } = resample(decoded, axes, settings.interpolation);
  const values = new Float32Array(3 * axes.height.length * axes.width.length);
  let to = 0;
  for (const [plane, channel] of (settings.order === 'bgr' ? [2, 1, 0] : [0, 1, 2]).entries()) {
    const [mean, std] = [settings.mean[plane] as number, settings.std[plane] as number];
    const table = Float32Array.from({ length: 256 }, (_, byte) => (byte * settings.scale - mean) / std);
    for (let y = 0; y < axes.height.length; y++) {
      for (let x = 0, at = y * step.height + channel; x < axes.width.length; x++, at += step.width) {
        values[to++] = table[data[at] as number] as number;
      }
    }
  }
  return move(values);
}
