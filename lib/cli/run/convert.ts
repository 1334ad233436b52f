// Converts an array from a file to the dtype that the model takes.

import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, type DType, elementCount } from '../../values/tensor/dtypes.js';
import { allocate, elementReader } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { badInput } from './errors.js';

/**
 * Floats may round to other floats, because NumPy's default is float64, which few models take. Any other conversion
 * must be exact. An inexact one throws, or returns `array` unchanged if `wanted` only comes from a trace's example.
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
  const survives = (index: number): boolean => {
    const value = read(index) as number;
    try {
      write(index, value);
    } catch {
      return false;
    }
    const stored = readBack(index) as number;
    // Unlike ===, the operators >= and <= compare a bigint with a number by value.
    return mayRound ? Number.isFinite(stored) === Number.isFinite(value) : stored >= value && stored <= value;
  };
  for (let index = 0; index < count; index++) {
    if (survives(index)) continue;
    if (isExample) return array;
    const problem = `is ${array.dtype}, and the model takes ${wanted}, which cannot hold element ${index}, ${read(index)}`;
    throw badInput(`${name} ${problem}. Convert it as you mean it, and save it again.`);
  }
  return new Tensor(wanted, array.shape, data);
}
