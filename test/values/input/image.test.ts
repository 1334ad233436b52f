import { expect, test } from 'vitest';
import { imageTensor, tensor } from '../../../dist/index.js';
import { expectClose, expectError } from '../../helpers/index.js';

const rgb = Uint8Array.of(0, 51, 102, 153, 204, 255);
const row = { width: 2, height: 1, channels: 3 };
const planes = (data) => tensor(data, [data.length / 2, 1, 2]);

test('interleaved bytes become planes from 0 to 1', () => {
  expectClose(imageTensor(rgb, row), planes([0, 0.6, 0.2, 0.8, 0.4, 1]));
  expect(imageTensor(rgb, { ...row, width: 1, height: 2, batch: true }).shape).toEqual([1, 3, 2, 1]);
});

test("mean and std follow the output's channel order", () => {
  const options = { ...row, order: 'bgr', scale: 1, mean: [2, 1, 0], std: [1, 2, 3] };
  expectClose(imageTensor(rgb, options), planes([100, 253, 25, 101.5, 0, 51]));
});

test("alpha is dropped, and a decoder's other keys are ignored", () => {
  const rgba = Uint8ClampedArray.of(1, 2, 3, 9, 4, 5, 6, 9);
  expectClose(imageTensor(rgba, { ...row, channels: 4, scale: 1, format: 'raw' }), planes([1, 4, 2, 5, 3, 6]));
});

test('grey stays one plane, unless three means ask for colour', () => {
  const grey = { ...row, channels: 1, scale: 1 };
  expectClose(imageTensor(Uint8Array.of(5, 7), grey), planes([5, 7]));
  expectClose(imageTensor(Uint8Array.of(5, 7), { ...grey, mean: [0, 1, 2] }), planes([5, 7, 4, 6, 3, 5]));
});

test.each([
  ['too few bytes', rgb.subarray(1), row, 'pixels'],
  ['floats', new Float32Array(6), row, 'pixels'],
  ['no size', rgb, { channels: 3 }, 'options'],
  ['two means', rgb, { ...row, mean: [0, 0] }, 'options.mean'],
  ['a std of zero', rgb, { ...row, std: [1, 0, 1] }, 'options.std'],
  ['an unknown order', rgb, { ...row, order: 'grb' }, 'options.order'],
])('refuses %s', (_title, pixels, options, place) =>
  expectError(() => imageTensor(pixels, options), { code: 'ERR_TORCH_ARGUMENT', message: [place] }),
);
