// An array from a file, in the number type that the model is known to take.
import { TorchError } from '../../support/errors.js';
import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, type DType, elementCount } from '../../values/tensor/dtypes.js';
import { allocate, elementReader } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';

/**
 * Floats round to other floats, since NumPy's default is float64, which few models take. Any other change must keep
 * each value. Where it cannot, an array is left as it is if `wanted` is only the dtype of a trace's example.
 */
export function converted(array: Tensor, wanted: DType | undefined, isExample: boolean, name: string): Tensor {
  const categories = [array.dtype, wanted ?? array.dtype].map((dtype) => DTYPE_INFO[dtype].category);
  if (wanted === undefined || wanted === array.dtype || categories.includes('complex')) return array;
  const mayRound = categories.every((category) => category === 'float');
  const count = elementCount(array.shape);
  const data = allocate(wanted, count);
  const [read, write, readBack] = [
    elementReader(array.dtype, array.data),
    elementWriter(wanted, data),
    elementReader(wanted, data),
  ];
  const isKept = (index: number): boolean => {
    const value = read(index) as number;
    try {
      write(index, value);
    } catch {
      return false;
    }
    const stored = readBack(index) as number;
    // The order operators compare a bigint with a number exactly.
    return mayRound ? Number.isFinite(stored) === Number.isFinite(value) : stored >= value && stored <= value;
  };
  for (let index = 0; index < count; index++) {
    if (isKept(index)) continue;
    if (isExample) return array;
    const problem = `is ${array.dtype}, and the model takes ${wanted}, which cannot hold element ${index}, ${read(index)}`;
    throw new TorchError('ERR_TORCH_ARGUMENT', `${name} ${problem}. Convert it as you mean it, and save it again.`);
  }
  return new Tensor(wanted, array.shape, data);
}
