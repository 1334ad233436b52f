import type { Example } from '../../bridge/descriptions.js';
import type { DType } from '../../values/tensor/dtypes.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { mapResult } from '../../values/tree/walk.js';

/** Wraps a value in an example that is not a tensor, because a bare string there means a tensor, as in "int64 2 3". */
export class PlainValue {
  constructor(readonly value: unknown) {}
}

export function readLayout(text: string): { dtype: DType; shape: number[] } {
  const [dtype, ...sizes] = text.split(' ');
  return { dtype: dtype as DType, shape: sizes.map(Number) };
}

/** Arguments like the example's, filled with zeros. */
export function exampleRequest({ args }: Example): unknown[] {
  const build = (value: unknown): unknown => {
    if (value instanceof PlainValue) return value.value;
    if (typeof value === 'string') {
      const { dtype, shape } = readLayout(value);
      return new Tensor(dtype, shape, allocate(dtype, elementCount(shape)));
    }
    return mapResult(value, build) ?? value;
  };
  return args.map(build);
}
