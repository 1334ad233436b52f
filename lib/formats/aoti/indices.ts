import { elementCount } from '../../values/tensor/dtypes.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Assembly } from '../../values/tree/value.js';
import { refuse } from '../common/refuse.js';
import type { TensorArgument } from './shapes.js';
import type { Sizes } from './source/expression.js';
import type { Lookup, Loop } from './source/lookup.js';

type Elements = ArrayLike<number | bigint>;

function hostData(tensor: Tensor): Elements {
  return tensor.device === 'cpu' ? tensor.data : [];
}

function assemble({ shape, fill, parts }: Assembly): Elements {
  const whole = new Float64Array(elementCount(shape)).fill(fill);
  for (const { tensor, offsets } of parts) {
    const data = hostData(tensor);
    let next = 0;
    const copy = (axis: number, at: number): void => {
      if (axis === shape.length) {
        whole[at] = Number(data[next++]);
        return;
      }
      const start = at * (shape[axis] as number) + (offsets[axis] ?? 0);
      const size = tensor.shape[axis - shape.length + tensor.shape.length] ?? 1;
      for (let step = 0; step < size; step++) copy(axis + 1, start + step);
    };
    copy(0, 0);
  }
  return whole;
}

/** Whether `test` holds in any iteration of these nested loops. */
function someIteration([loop, ...inner]: readonly Loop[], scope: Map<string, number>, test: () => boolean): boolean {
  if (!loop) return test();
  for (let iteration = loop.from(scope), end = loop.to(scope); iteration < end; iteration++) {
    if (someIteration(inner, scope.set(loop.name, iteration), test)) return true;
  }
  return false;
}

/** Converts an offset into storage that has these strides to the element's row-major position. */
function positionOf(offset: number, shape: readonly number[], strides: readonly number[] | undefined): number {
  if (!strides) return offset;
  return shape.reduce((at, size, axis) => at * size + (Math.floor(offset / (strides[axis] || 1)) % size), 0);
}

/** Throws if the compiled code would use an index that is out of range. `layouts` come from `layoutOf`. */
export function checkIndices(
  lookups: readonly Lookup[],
  given: readonly TensorArgument[],
  sizes: Sizes,
  layouts: number[][],
): void {
  const contents: Elements[] = [];
  for (const { input, sizes: bindings, loops, offset, count, wraps } of lookups) {
    const argument = given[input] as TensorArgument;
    const { tensor } = argument;
    contents[input] ??= Tensor.isTensor(tensor) ? hostData(tensor) : assemble(tensor);
    const elements = contents[input];
    const scope = new Map(bindings.map(([name, value]) => [name, value(sizes)]));
    const end = count(scope);
    const start = wraps ? -end : 0;
    let index: number | bigint = 0;
    const isOutOfRange = (position: number) => {
      index = elements[position] ?? Number.NaN;
      return index < start || index >= end;
    };
    let position = 0;
    while (position < elements.length && !isOutOfRange(position)) position++;
    if (position === elements.length) continue;
    // Some element is out of range, but the kernel may read only part of the tensor, such as one column.
    const strides = layouts[input]?.length ? layouts[input].slice(1) : undefined;
    if (someIteration(loops, scope, () => isOutOfRange(positionOf(offset(scope), tensor.shape, strides)))) {
      throw refuse(argument, `the index ${index} is out of range. The model takes ${start} to ${end - 1} there.`);
    }
  }
}
