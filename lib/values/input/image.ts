import { dtypeOfArray } from '../tensor/dtypes.js';
import { allocate } from '../tensor/elements.js';
import { Tensor } from '../tensor/tensor.js';
import { argumentError, reading } from './mismatch.js';
import { flag, listOf, oneOf, readOptions, record, satisfying, wholeNumber } from './options.js';

/** Other keys are ignored, so that a decoder's own description of the image can be spread in. */
export interface ImageOptions {
  width: number;
  height: number;
  /** Bytes per pixel: 1 grey, 2 grey and alpha, 3 RGB, 4 RGBA. Alpha is dropped. */
  channels: number;
  /** Each value becomes `(byte * scale - mean) / std`, with one mean and std for each output channel. */
  mean?: readonly number[];
  std?: readonly number[];
  /** 1/255 by default. */
  scale?: number;
  /** The order of the output's channels. */
  order?: 'rgb' | 'bgr';
  /** Adds a leading axis of one. */
  batch?: boolean;
}

const finite = satisfying<number>('a finite number', Number.isFinite);

/** @internal A manifest's `image` has these fields too. */
export const NORMALIZATION_CHECKS = {
  mean: listOf(finite),
  std: listOf(satisfying<number>('a number other than 0', (value) => Number.isFinite(value) && value !== 0)),
  scale: finite,
};
const CHECKS = {
  width: wholeNumber(1),
  height: wholeNumber(1),
  channels: wholeNumber(1, 4),
  ...NORMALIZATION_CHECKS,
  order: oneOf(['rgb', 'bgr']),
  batch: flag,
};

/** Turns interleaved 8-bit pixels into the normalised float32 `[channels, height, width]` that vision models take. */
export function imageTensor(pixels: Uint8Array | Uint8ClampedArray, options: ImageOptions): Tensor {
  const given = reading('options', () => record(options, 'options'));
  const ours = Object.fromEntries(Object.entries(given).filter(([name]) => Object.hasOwn(CHECKS, name)));
  const { width, height, channels, mean, std, scale = 1 / 255, order, batch } = readOptions('options', ours, CHECKS);
  if (!width || !height || !channels) throw argumentError('options', '{ width, height, channels }', options);
  const area = width * height;
  if (dtypeOfArray(pixels) !== 'uint8' || pixels.length !== area * channels) {
    const expected = `${area * channels} bytes (${width} x ${height} x ${channels})`;
    throw argumentError('pixels', expected, pixels, 'Decode the image to raw pixels first.');
  }
  const grey = channels < 3;
  // With three values in `mean` or `std`, the model takes colour, so a grey image is repeated in three channels.
  const planes = grey && (mean ?? std)?.length !== 3 ? 1 : 3;
  for (const [name, values] of Object.entries({ mean, std })) {
    if (values && values.length !== planes) throw argumentError(`options.${name}`, `${planes} numbers`, values);
  }

  const data = allocate('float32', planes * area) as Float32Array;
  for (let plane = 0; plane < planes; plane++) {
    const [shift, spread] = [mean?.[plane] ?? 0, std?.[plane] ?? 1];
    const table = Float32Array.from({ length: 256 }, (_, byte) => (byte * scale - shift) / spread);
    let from = grey ? 0 : order === 'bgr' ? 2 - plane : plane;
    for (let to = plane * area, end = to + area; to < end; to++, from += channels) {
      data[to] = table[pixels[from] as number] as number;
    }
  }
  return new Tensor('float32', batch ? [1, planes, height, width] : [planes, height, width], data);
}
