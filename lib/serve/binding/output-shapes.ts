// TorchScript has no tensor of strings, so a BYTES input of any shape reaches a model as a flat list, and the answer
// comes back flat. Clients split an answer into rows by its first axis, so the lost shape has to be put back.
import { elementCount } from '../../values/tensor/dtypes.js';
import { fitsShape, type RequestShapes } from './contract.js';

type Shape = readonly number[];

/** If an output's first axis has one entry for each element of an input, replaces that axis by the input's shape. */
export function followedShape(shape: Shape, isList: boolean, { inputs, flattened }: RequestShapes): Shape {
  const count = shape[0];
  const leader =
    flattened.find(({ data }) => data.length === count) ??
    (isList ? inputs.find((input) => input.data.length === count && input.shape[0] !== count) : undefined);
  // A tensor that has a row for each of the input's rows is right as it is.
  if (!leader || leader.shape.length < 2 || (!isList && leader.shape[0] === count)) return shape;
  return [...leader.shape, ...shape.slice(1)];
}

/**
 * Finds a shape with the same elements that fits `wanted`. A list may be reshaped freely. A tensor's axes have a
 * meaning, so it may only take an input's shape, or gain or lose axes of size 1. Undefined if no single shape fits.
 */
export function fittedShape(shape: Shape, isList: boolean, wanted: Shape, request: RequestShapes): Shape | undefined {
  if (fitsShape(shape, wanted)) return shape;
  const followed = followedShape(shape, isList, request);
  if (fitsShape(followed, wanted)) return followed;
  if (isList) return folded(shape[0] as number, wanted);
  return withUnitAxes(shape, wanted) ?? withUnitAxes(followed, wanted);
}

function folded(count: number, wanted: Shape): Shape | undefined {
  const fixed = wanted.filter((size) => size >= 0);
  const free = count === 0 && fixed.includes(0) ? 0 : count / elementCount(fixed);
  const isClear = wanted.length - fixed.length <= 1 || free === 1;
  const shape = wanted.map((size) => (size < 0 ? free : size));
  return isClear && Number.isInteger(free) && elementCount(shape) === count ? shape : undefined;
}

function withUnitAxes(shape: Shape, wanted: Shape): Shape | undefined {
  const sizes = shape.filter((size) => size !== 1);
  const spare = sizes.length - wanted.filter((size) => size >= 0 && size !== 1).length;
  if (spare !== 0 && spare !== wanted.filter((size) => size < 0).length) return undefined;
  const fitted = wanted.map((size) => (size === 1 || (size < 0 && spare === 0) ? 1 : (sizes.shift() as number)));
  return fitsShape(fitted, wanted) ? fitted : undefined;
}
