import { sameItems } from '../../support/objects.js';
import { KeptTensor } from './kept.js';
import type { Tensor } from './tensor.js';

export function bytesOf({ data }: Tensor): Buffer {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

export function sameTensor(a: Tensor, b: Tensor): boolean {
  if (a instanceof KeptTensor) return b instanceof KeptTensor && a.identity === b.identity;
  return a.dtype === b.dtype && sameItems(a.shape, b.shape) && bytesOf(a).equals(bytesOf(b));
}
