import { spellShape } from '../../support/text.js';
import { Mismatch } from '../../values/input/mismatch.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import type { Assembly } from '../../values/tree/value.js';
import type { Sizes } from './source/expression.js';
import type { Axis, CompiledInput, Wrapper } from './source/wrapper.js';

/** A tensor argument, with its place in the call. */
export interface Given {
  readonly tensor: Tensor | Assembly;
  readonly steps: readonly Step[];
}

export function refuse({ steps }: Pick<Given, 'steps'>, problem: string): Error {
  return Mismatch.at(new Mismatch(problem), ...steps).toError();
}

function rowMajorStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => shape.slice(axis + 1).reduce((count, size) => count * Math.max(size, 1), 1));
}

/**
 * The compiler records 2 as the minimum of any dynamic size, yet PyTorch passes it a size of 1, as in a batch of one.
 */
function minOf({ min, max }: Axis): number {
  return min === 2 && max > 2 ? 1 : min;
}

function spellRange(axis: Axis): string {
  if (axis.min === axis.max) return String(axis.min);
  return Number.isSafeInteger(axis.max + 1) ? `${minOf(axis)} to ${axis.max}` : `${minOf(axis)} or more`;
}

function checkAlone({ dtype, axes }: CompiledInput, given: Given): void {
  const { shape } = given.tensor;
  if (given.tensor.dtype !== dtype) {
    throw refuse(given, `expected a Tensor of ${dtype}, as the package was compiled for, got ${given.tensor.dtype}.`);
  }
  const fits = (axis: Axis, size = 0) => size >= minOf(axis) && size <= axis.max;
  if (shape.length === axes.length && axes.every((axis, index) => fits(axis, shape[index]))) return;
  const expected = `[${axes.map(spellRange).join(', ')}]`;
  throw refuse(given, `expected the shape ${expected}, as the package was compiled for, got ${spellShape(shape)}.`);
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

/** Names the axes whose sizes decide the size of this one. */
function blame(wrapper: Wrapper, given: readonly Given[], size: (sizes: Sizes) => number): string {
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
export function checkShapes(wrapper: Wrapper, given: readonly Given[]): Sizes {
  for (const [index, input] of wrapper.inputs.entries()) checkAlone(input, given[index] as Given);
  const shapes = given.map(({ tensor }) => tensor.shape);
  const sizes = bindSizes(wrapper, shapes);
  for (const [index, each] of given.entries()) {
    for (const [axis, size] of wrapper.inputs[index]?.sizes?.entries() ?? []) {
      const length = each.tensor.shape[axis];
      if (size(sizes) === length) continue;
      const reason = blame(wrapper, given, size);
      throw refuse(each, `expected ${size(sizes)} on axis ${axis}, got ${length}. The package ties it to ${reason}.`);
    }
  }
  return sizes;
}

/** An input's storage size and then its strides, or nothing where it can be passed as it is. */
export function layoutOf({ axes, strides }: CompiledInput, shape: readonly number[], sizes: Sizes): number[] {
  if (shape.includes(0)) return [];
  const plain = rowMajorStrides(shape);
  const wanted = strides?.map((stride) => stride(sizes)) ?? plain;
  // Code that was compiled for at least two rows may read the second, so there is always room for it.
  const room = shape.map((size, axis) => Math.max(size, axes[axis]?.min ?? 0));
  if (room.every((size, axis) => size === shape[axis] && (size === 1 || wanted[axis] === plain[axis]))) return [];
  return [room.reduce((end, size, axis) => end + (size - 1) * (wanted[axis] as number), 1), ...wanted];
}
