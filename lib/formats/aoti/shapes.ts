import { formatShape } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { Assembly } from '../../values/tree/value.js';
import { isOnHost } from '../../values/tree/walk.js';
import { refuse } from '../common/refuse.js';
import type { Sizes } from './source/expression.js';
import type { Axis, CompiledInput, Wrapper } from './source/wrapper.js';

/** A tensor argument, with its path in the call. */
export interface TensorArgument {
  readonly tensor: Tensor | Assembly;
  readonly steps: readonly Step[];
}

function rowMajorStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => shape.slice(axis + 1).reduce((count, size) => count * Math.max(size, 1), 1));
}

/**
 * The range that each axis accepts. The compiler records 2 as the minimum of any dynamic size, and 3 for a size that is
 * derived as `n + 1`. PyTorch still accepts a batch of one and an empty cache, so each such 2 is lowered to 0 here.
 */
function acceptedAxes(wrapper: Wrapper): Axis[][] {
  const smallest = bindSizes(
    wrapper,
    wrapper.inputs.map(({ axes }) => axes.map(({ min }) => min)),
  );
  const lowered = new Map([...smallest].map(([name, size]) => [name, size === 2 ? 0 : size]));
  return wrapper.inputs.map(({ axes, sizes }) =>
    axes.map(({ min, max }, axis) => {
      const derived = sizes?.[axis]?.(lowered) ?? min;
      return { min: min === max ? min : min === 2 ? 0 : derived < min ? Math.max(derived, 0) : min, max };
    }),
  );
}

function formatRange({ min, max }: Axis): string {
  if (min === max) return String(min);
  return Number.isSafeInteger(max + 1) ? `${min} to ${max}` : `${min} or more`;
}

function checkDtypeAndRanges(dtype: CompiledInput['dtype'], axes: readonly Axis[], given: TensorArgument): void {
  const { shape } = given.tensor;
  if (given.tensor.dtype !== dtype) {
    throw refuse(given, `expected a Tensor of ${dtype}, as the package was compiled for, got ${given.tensor.dtype}.`);
  }
  const fits = (axis: Axis, size = 0) => size >= axis.min && size <= axis.max;
  if (shape.length === axes.length && axes.every((axis, index) => fits(axis, shape[index]))) return;
  const expected = `[${axes.map(formatRange).join(', ')}]`;
  throw refuse(given, `expected the shape ${expected}, as the package was compiled for, got ${formatShape(shape)}.`);
}

/** The values that the compiled code would give its symbols. */
export function bindSizes({ inputs, symbols }: Wrapper, shapes: readonly (readonly number[])[]): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const [index, { name }] of inputs.entries()) {
    const shape = shapes[index] ?? [];
    for (const [axis, stride] of rowMajorStrides(shape).entries()) {
      sizes.set(`${name}_size[${axis}]`, shape[axis] as number).set(`${name}_stride[${axis}]`, stride);
    }
  }
  for (const [name, value] of symbols) sizes.set(name, Math.trunc(value(sizes)));
  return sizes;
}

/** Names the axes that `size` depends on, by changing each axis in turn. 5040 is divisible by every small number. */
function describeTiedAxes(wrapper: Wrapper, given: readonly TensorArgument[], size: (sizes: Sizes) => number): string {
  const shapes = given.map(({ tensor }) => tensor.shape);
  const now = size(bindSizes(wrapper, shapes));
  return given
    .flatMap(({ tensor: { shape }, steps }, index) =>
      shape.flatMap((length, axis) => {
        const changed = size(bindSizes(wrapper, shapes.with(index, shape.with(axis, length + 5040))));
        return changed === now ? [] : `axis ${axis} of ${formatPath(steps)}, which is ${length}`;
      }),
    )
    .join(' and ');
}

/** Compiled code trusts its inputs, and reads out of bounds where they are not what it was compiled for. */
export function checkShapes(wrapper: Wrapper, given: readonly TensorArgument[]): Sizes {
  for (const [index, axes] of acceptedAxes(wrapper).entries()) {
    checkDtypeAndRanges((wrapper.inputs[index] as CompiledInput).dtype, axes, given[index] as TensorArgument);
  }
  const shapes = given.map(({ tensor }) => tensor.shape);
  const sizes = bindSizes(wrapper, shapes);
  for (const [index, each] of given.entries()) {
    for (const [axis, size] of wrapper.inputs[index]?.sizes?.entries() ?? []) {
      const length = each.tensor.shape[axis];
      if (size(sizes) === length) continue;
      const reason = describeTiedAxes(wrapper, given, size);
      throw refuse(each, `expected ${size(sizes)} on axis ${axis}, got ${length}. The package ties it to ${reason}.`);
    }
  }
  return sizes;
}

/** The storage size and then the strides that the code expects of an input. Empty if the input needs no copy. */
export function layoutOf({ axes, strides }: CompiledInput, shape: readonly number[], sizes: Sizes): number[] {
  if (shape.includes(0)) return [];
  const plain = rowMajorStrides(shape);
  const wanted = strides?.map((stride) => stride(sizes)) ?? plain;
  // Code that was compiled for at least two rows may read a second row, so the storage always has room for one.
  const room = shape.map((size, axis) => Math.max(size, axes[axis]?.min ?? 0));
  if (room.every((size, axis) => size === shape[axis] && (size === 1 || wanted[axis] === plain[axis]))) return [];
  return [room.reduce((end, size, axis) => end + (size - 1) * (wanted[axis] as number), 1), ...wanted];
}

/** Code that was compiled from an expanded example reads only the first row of an axis whose stride is 0. */
export function checkRepeats(given: TensorArgument, [, ...strides]: readonly number[]): void {
  const { tensor } = given;
  // The addon checks tensors that are not on the host, though its message does not name the argument.
  if (!strides.includes(0) || !isOnHost(tensor)) return;
  const { shape, data } = tensor;
  for (const [axis, step] of rowMajorStrides(shape).entries()) {
    const row = (step * data.length) / elementCount(shape);
    const repeats = (at: number) =>
      Object.is(data[at], data[at - (Math.floor(at / row) % (shape[axis] as number)) * row]);
    if (strides[axis] !== 0 || [...data.keys()].every(repeats)) continue;
    throw refuse(
      given,
      `the package was compiled from an example that was expanded on axis ${axis}, so it reads only the first row there, ` +
        'and the rows of this tensor differ. Compile it again with a contiguous example.',
    );
  }
}
