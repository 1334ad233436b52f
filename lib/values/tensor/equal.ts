import { sameItems } from '../../support/objects.js';
import type { Tensor } from './tensor.js';

export function bytesOf({ data }: Tensor): Buffer {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

export function sameTensor(a: Tensor, b: Tensor): boolean {
  return a.dtype === b.dtype && sameItems(a.shape, b.shape) && bytesOf(a).equals(bytesOf(b));
}
