// The size that a picture is resized to, and the part of it that is kept. The arithmetic is that of transformers and
// torchvision, step for step, because a side that is one pixel longer moves every pixel.
import type { ImageSettings, Size } from '../../formats/manifest/image.js';

/** Along one axis: `from` pixels are resized to `to`, of which `length` are kept, starting at `offset`. */
export interface Axis {
  from: number;
  to: number;
  /** Negative where the crop is larger than the picture, which is then padded with black. */
  offset: number;
  length: number;
}

/** Python's `round`, which takes a half to the even neighbour. */
const roundToEven = (value: number) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

function resizedSize({ height, width }: Size, resize: ImageSettings['resize']): Size {
  if (!('shortestEdge' in resize)) return resize;
  const { shortestEdge, longestEdge = Infinity, multipleOf = 1 } = resize;
  const [short, long] = [Math.min(height, width), Math.max(height, width)];
  const exact = (long / short) * shortestEdge > longestEdge ? (longestEdge * short) / long : shortestEdge;
  const rounded = roundToEven(exact);
  const roundDown = (side: number) => Math.max(side - (side % multipleOf), multipleOf);
  const [newShort, newLong] = [
    roundDown(rounded),
    roundDown(rounded === short ? long : Math.trunc((exact * long) / short)),
  ];
  return width < height ? { height: newLong, width: newShort } : { height: newShort, width: newLong };
}

export function axesOf(size: Size, { resize, crop, cropRounding }: ImageSettings): Record<keyof Size, Axis> {
  const resized = resizedSize(size, resize);
  const round = cropRounding === 'even' ? roundToEven : Math.floor;
  const along = (side: keyof Size): Axis => {
    const [to, length] = [resized[side], (crop ?? resized)[side]];
    return { from: size[side], to, offset: round((to - length) / 2), length };
  };
  return { height: along('height'), width: along('width') };
}
