import { TorchError } from '../../support/errors.js';
import { type Complex, DTYPE_INFO, type DType, type TensorData } from './dtypes.js';
import { HALF } from './half.js';

export type Element = number | bigint | boolean | Complex;

export function allocate(dtype: DType, count: number): TensorData {
  const { Data, width } = DTYPE_INFO[dtype];
  try {
    return new Data(count * width);
  } catch (cause) {
    throw new TorchError('ERR_TORCH_OUT_OF_MEMORY', `Node cannot allocate ${count} elements of ${dtype}.`, { cause });
  }
}

/** A function that decodes the element at a flat index. */
export function elementReader(dtype: DType, data: TensorData): (index: number) => Element {
  switch (dtype) {
    case 'float16':
    case 'bfloat16':
      return (index) => HALF[dtype].decode(data[index] as number);
    case 'bool':
      return (index) => data[index] !== 0;
    case 'complex64':
    case 'complex128':
      return (index) => ({ re: data[2 * index] as number, im: data[2 * index + 1] as number });
    default:
      return (index) => data[index] as number | bigint;
  }
}
