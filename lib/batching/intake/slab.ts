import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { Tensor } from '../../values/tensor/tensor.js';

const SLAB_BYTES = 1 << 16;
/** V8 keeps smaller arrays on its own heap, where they are cheap. */
const MIN_BYTES = 65;
const MAX_BYTES = SLAB_BYTES / 8;

let slab = new ArrayBuffer(0);
let used = 0;

/**
 * Copies a small host tensor, and returns undefined for any other tensor. Allocating a buffer costs more than filling
 * it, so the copies share buffers, and must therefore never reach a caller.
 */
export function copyToSlab(tensor: Tensor): Tensor | undefined {
  if (Tensor.handleOf(tensor)) return undefined;
  const { dtype, shape, data } = tensor;
  if (data.byteLength < MIN_BYTES || data.byteLength > MAX_BYTES) return undefined;
  if (used + data.byteLength > slab.byteLength) [slab, used] = [new ArrayBuffer(SLAB_BYTES), 0];
  const copy = new DTYPE_INFO[dtype].Data(slab, used, data.length);
  (copy as Float64Array).set(data as Float64Array);
  used += (data.byteLength + 7) & ~7;
  return new Tensor(dtype, shape.slice(), copy);
}
