import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import type { Tensor } from '../../values/tensor/tensor.js';

/** Below this many entries, a loop is cheaper than making a view. */
const SHORT_RUN = 24;

/** Copies all of `block` into `whole` at the offsets `start`. With `outward`, copies in the other direction. */
export function copyBlock(whole: Tensor, block: Tensor, start: readonly number[], outward: boolean): void {
  if (block.data.length === 0) return;
  const from = (outward ? whole : block).data as Float64Array;
  const to = (outward ? block : whole).data as Float64Array;
  const strides: number[] = [];
  let stride: number = DTYPE_INFO[whole.dtype].width;
  for (let axis = whole.shape.length - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= whole.shape[axis] as number;
  }
  // From the last axis on which the shapes differ, the block's elements are contiguous in `whole`.
  const inner = Math.max(
    block.shape.findLastIndex((size, axis) => size !== whole.shape[axis]),
    0,
  );
  const run = (block.shape[inner] as number) * (strides[inner] as number);
  let inBlock = 0;

  const copy = (axis: number, base: number): void => {
    const step = strides[axis] as number;
    const inWhole = base + (start[axis] as number) * step;
    if (axis < inner) {
      for (let index = 0; index < (block.shape[axis] as number); index++) copy(axis + 1, inWhole + index * step);
      return;
    }
    const source = outward ? inWhole : inBlock;
    const target = outward ? inBlock : inWhole;
    if (run > SHORT_RUN) to.set(from.subarray(source, source + run), target);
    else for (let index = 0; index < run; index++) to[target + index] = from[source + index] as number;
    inBlock += run;
  };
  copy(0, 0);
}
