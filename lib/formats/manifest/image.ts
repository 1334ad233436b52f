// The manifest's `image`: how the model's own processor prepares a picture.
import { TorchError } from '../../support/errors.js';
import { NORMALIZATION_CHECKS } from '../../values/input/image.js';
import { oneOf, readOptions, text, wholeNumber } from '../../values/input/options.js';

/** Pillow's filters. */
const INTERPOLATIONS = ['nearest', 'lanczos', 'bilinear', 'bicubic', 'box', 'hamming'] as const;
export type Interpolation = (typeof INTERPOLATIONS)[number];

export interface Size {
  height: number;
  width: number;
}

export interface ImageSettings {
  resize: Size | { shortestEdge: number; longestEdge?: number | undefined; multipleOf?: number | undefined };
  interpolation: Interpolation;
  /** The centre that is kept of the resized picture. Without it, all is kept. */
  crop: Size | undefined;
  /** Where the crop cannot be centred exactly, transformers rounds its offset down, and timm to an even number. */
  cropRounding: 'down' | 'even';
  order: 'rgb' | 'bgr';
  scale: number;
  mean: number[];
  std: number[];
  /** The class that the settings were read from. Version 1 of the manifest lacks it, since its settings were guessed. */
  processor: string | undefined;
}

const side = wholeNumber(1, 8192);
const lacks = (what: string) => new TorchError('ERR_TORCH_MODEL_FILE', `image needs ${what}.`);

function readResize(value: unknown, where: string): ImageSettings['resize'] {
  const sides = { height: side, width: side, shortestEdge: side, longestEdge: side, multipleOf: side };
  const { height, width, shortestEdge, longestEdge, multipleOf } = readOptions(where, value, sides);
  if (shortestEdge && !height && !width) return { shortestEdge, longestEdge, multipleOf };
  if (height && width && !shortestEdge && !longestEdge && !multipleOf) return { height, width };
  throw lacks('a resize with either a shortestEdge, or a height and a width');
}

const FIELDS = {
  height: side,
  width: side,
  resize: readResize,
  interpolation: oneOf(INTERPOLATIONS),
  cropRounding: oneOf(['down', 'even']),
  order: oneOf(['rgb', 'bgr']),
  ...NORMALIZATION_CHECKS,
  processor: text,
};

export function readImageSection(value: unknown): ImageSettings {
  const { height, width, resize, interpolation, scale, mean, std, ...rest } = readOptions('image', value, FIELDS);
  if (!resize || !interpolation || scale === undefined) throw lacks('resize, interpolation and scale');
  if (!mean || mean.length !== std?.length) throw lacks('a mean and a std for each channel');
  const crop = height && width ? { height, width } : undefined;
  if (!crop && 'shortestEdge' in resize && !resize.longestEdge) throw lacks('a height and a width, or a longestEdge');
  const { cropRounding = 'down', order = 'rgb', processor } = rest;
  return { resize, interpolation, crop, cropRounding, order, scale, mean, std, processor };
}
