import { formatShape, listNames } from '../../support/text.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { badInput, invalid, type ProtocolError, quote } from '../protocol/errors.js';
import type { Datatype, NamedTensor, TensorMetadata } from '../protocol/messages.js';
import type { ArgumentPlace } from './arguments.js';

/** What the shapes of a request's outputs may depend on. */
export interface RequestShapes {
  readonly inputs: readonly NamedTensor[];
  /** The inputs that the model took as flat lists. */
  readonly flattened: readonly NamedTensor[];
  /** The length of a `List[Tensor]` that came as one tensor. */
  readonly stackedItems?: number | undefined;
}

export const NO_REQUEST: RequestShapes = { inputs: [], flattened: [] };

export interface BoundCall extends RequestShapes {
  readonly args: unknown[];
  /** Where each input went, in the request's order. */
  readonly places: readonly ArgumentPlace[];
}

/** Turns a request's inputs into a method's arguments. */
export interface Inputs {
  readonly metadata: readonly TensorMetadata[];
  bind(inputs: readonly NamedTensor[]): BoundCall;
  /** After the model has thrown, describes an input whose shape is the likely cause, if there is one. */
  likelyCause?(inputs: readonly NamedTensor[]): string | undefined;
}

/** Turns a method's result into outputs. */
export interface Outputs {
  /** `sample` is a result of the model, or undefined if there is none yet. */
  describe(sample: unknown): TensorMetadata[];
  /**
   * Throws if the sample's names or datatypes do not fit the config. Shapes depend on a request, so are not checked.
   */
  check(sample: unknown): void;
  /** An empty `names` selects all outputs. */
  extract(result: unknown, names: readonly string[], request: RequestShapes): NamedTensor[];
}

export function fitsShape(shape: readonly number[], wanted: readonly number[]): boolean {
  return shape.length === wanted.length && wanted.every((size, axis) => size < 0 || size === shape[axis]);
}

export function checkInput({ name, datatype, shape }: NamedTensor, wanted?: Datatype, dims?: readonly number[]): void {
  if (wanted && datatype !== wanted) throw badInput(name, `expected the datatype ${wanted}, got ${datatype}.`);
  if (dims && !fitsShape(shape, dims)) {
    const legend = dims.includes(-1) ? ' (-1 is any size)' : '';
    throw badInput(name, `expected the shape ${formatShape(dims)}${legend}, got ${formatShape(shape)}.`);
  }
}

/** Converts a shape that fits the dims `from` to the dims `to`. The sizes of the -1 axes carry over in order. */
export function reshape(shape: readonly number[], from: readonly number[], to: readonly number[]): number[] {
  const variable = shape.filter((_, axis) => from[axis] === -1);
  return to.map((size) => (size === -1 ? (variable.shift() as number) : size));
}

export function canReshape(from: readonly number[], to: readonly number[]): boolean {
  const [a = [], b = []] = [from, to].map((dims) => dims.filter((size) => size !== -1));
  return from.length - a.length === to.length - b.length && elementCount(a) === elementCount(b);
}

export function unknownName(what: 'input' | 'output', name: string, known: Iterable<string>): ProtocolError {
  return invalid(`The model has no ${what} ${quote(name)}. Its ${what}s are: ${listNames([...known]) || 'none'}.`);
}

export function missingInput(name: string): ProtocolError {
  return badInput(name, 'the model needs it, and the request lacks it.');
}
