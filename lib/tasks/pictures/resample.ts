// Resizes 8-bit pixels to the bytes that Pillow gives, which is what the models were evaluated with. The filters of
// sharp differ enough to move a score by 0.03, and those of LibTorch round their weights more coarsely.
import type { Interpolation, Size } from '../../formats/manifest/image.js';
import type { Axis } from './geometry.js';

/** A view of RGB pixels. A channel of a pixel is at `start + x * step.width + y * step.height + channel * channelStep`. */
export interface Raster {
  data: Uint8Array | Uint8ClampedArray;
  start: number;
  step: Record<keyof Size, number>;
  /** 0 for grey, whose one value stands for all three channels. */
  channelStep: number;
}

/** Pillow's weights are fixed-point numbers with this many bits after the point. */
const PRECISION = 22;
const ONE = 1 << PRECISION;

const sinc = (x: number) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
const cubic = (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0);
const hamming = (x: number) => sinc(x) * (Math.fround(0.54) + Math.fround(0.46) * Math.cos(Math.PI * x));

/** Each filter's radius, and its weight at a distance. */
const FILTERS: Record<Exclude<Interpolation, 'nearest'>, [number, (x: number) => number]> = {
  box: [0.5, (x) => (x > -0.5 && x <= 0.5 ? 1 : 0)],
  bilinear: [1, (x) => Math.max(1 - Math.abs(x), 0)],
  hamming: [1, (x) => (Math.abs(x) < 1 ? hamming(x) : 0)],
  bicubic: [2, (x) => cubic(Math.abs(x))],
  lanczos: [3, (x) => (x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0)],
};

/** One output pixel is the weighted sum of the input pixels from `first` on. */
interface Taps {
  first: number;
  weights: Int32Array;
}

function filterTaps({ from, to }: Axis, [radius, weightAt]: (typeof FILTERS)['box']): (index: number) => Taps {
  const scale = from / to;
  // Shrinking widens the filter, which is what antialiasing means.
  const stretch = Math.max(scale, 1);
  return (index) => {
    const centre = (index + 0.5) * scale;
    const first = Math.max(Math.trunc(centre - radius * stretch + 0.5), 0);
    const length = Math.min(Math.trunc(centre + radius * stretch + 0.5), from) - first;
    const exact = Array.from({ length }, (_, tap) => weightAt((first + tap - centre + 0.5) * (1 / stretch)));
    const total = exact.reduce((sum, weight) => sum + weight, 0);
    // Storing in an Int32Array truncates, so adding half first rounds away from zero.
    return { first, weights: Int32Array.from(exact, (weight) => (weight / total) * ONE + Math.sign(weight) / 2) };
  };
}

function nearestTaps({ from, to }: Axis): (index: number) => Taps {
  // Pillow adds up the steps, and the rounding of that sum decides between two pixels that are equally near.
  const centres = [from / to / 2];
  while (centres.length < to) centres.push((centres.at(-1) as number) + from / to);
  return (index) => ({ first: Math.trunc(centres[index] as number), weights: Int32Array.of(ONE) });
}

/** Only the pixels that the crop keeps get taps, so a long picture costs no more than its centre. */
function tapsOf(axis: Axis, interpolation: Interpolation): Taps[] {
  const tapsAt = interpolation === 'nearest' ? nearestTaps(axis) : filterTaps(axis, FILTERS[interpolation]);
  return Array.from({ length: axis.length }, (_, kept) => {
    const index = kept + axis.offset;
    if (index >= 0 && index < axis.to) return tapsAt(index);
    return { first: index < 0 ? 0 : axis.from, weights: new Int32Array() };
  });
}

/** Resizes along one side. Of the other side, it computes only the lines from `first` up to `end`. */
function resizeAlong(side: keyof Size, source: Raster, taps: Taps[], first: number, end: number): Raster {
  const other = side === 'width' ? 'height' : 'width';
  const { data, channelStep } = source;
  const tapStep = source.step[side];
  const result = new Uint8ClampedArray((end - first) * taps.length * 3);
  let to = 0;
  for (let line = first; line < end; line++) {
    const lineStart = source.start + line * source.step[other];
    for (const { first: firstTap, weights } of taps) {
      let red = ONE >> 1;
      let green = red;
      let blue = red;
      for (let tap = 0, at = lineStart + firstTap * tapStep; tap < weights.length; tap++, at += tapStep) {
        const weight = weights[tap] as number;
        red = (red + Math.imul(data[at] as number, weight)) | 0;
        green = (green + Math.imul(data[at + channelStep] as number, weight)) | 0;
        blue = (blue + Math.imul(data[at + 2 * channelStep] as number, weight)) | 0;
      }
      result[to++] = red >> PRECISION;
      result[to++] = green >> PRECISION;
      result[to++] = blue >> PRECISION;
    }
  }
  const lineStep = taps.length * 3;
  const step = side === 'width' ? { width: 3, height: lineStep } : { width: lineStep, height: 3 };
  return { data: result, start: -first * lineStep, step, channelStep: 1 };
}

/** Resizes and crops. */
export function resample(source: Raster, axes: Record<keyof Size, Axis>, interpolation: Interpolation): Raster {
  // Each of the two passes rounds to bytes, so their order shows in the result. This is Pillow 13's choice.
  const [lostColumns, lostRows] = [axes.width.from - axes.width.to, axes.height.from - axes.height.to];
  const isVerticalFirst = lostRows > Math.max(2 * lostColumns, 0);
  const [before, after] = isVerticalFirst ? (['height', 'width'] as const) : (['width', 'height'] as const);
  const taps = tapsOf(axes[after], interpolation);
  const [{ first }, last] = [taps[0] as Taps, taps.at(-1) as Taps];
  const half = resizeAlong(
    before,
    source,
    tapsOf(axes[before], interpolation),
    first,
    last.first + last.weights.length,
  );
  return resizeAlong(after, half, taps, 0, axes[before].length);
}
