import { listNames, spellShape } from '../../support/text.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { badInput, invalid, type ProtocolError, quote } from '../protocol/errors.js';
import type { Datatype, NamedTensor, TensorMetadata } from '../protocol/messages.js';
import type { Place } from './arguments.js';

/** What the shapes of a request's outputs may depend on. */
export interface RequestShapes {
  readonly inputs: readonly NamedTensor[];
  /** The inputs that the model took as flat lists. */
  readonly flattened: readonly NamedTensor[];
  /** The length of a `List[Tensor]` that came as one tensor. */
  readonly stackedItems?: number | undefined;
}

export const NO_REQUEST: RequestShapes = { inputs: [], flattened: [] };

export interface Call extends RequestShapes {
  readonly args: unknown[];
  /** Where each input went, in the request's order. */
  readonly places: readonly Place[];
}

/** Turns a request's inputs into a method's arguments. */
export interface Inputs {
  readonly metadata: readonly TensorMetadata[];
  bind(inputs: readonly NamedTensor[]): Call;
  /** An input that may explain why the model threw. */
  suspect?(inputs: readonly NamedTensor[]): string | undefined;
}

/** Turns a method's result into outputs. */
export interface Outputs {
  /** `sample` is a result of the model, where one is at hand. */
  describe(sample: unknown): TensorMetadata[];
  /** Throws where a sample shows that no result will fit. Its shapes say nothing, since no request led to them. */
  check(sample: unknown): void;
  /** No names asks for all. */
  extract(result: unknown, names: readonly string[], request: RequestShapes): NamedTensor[];
}

export function fitsShape(shape: readonly number[], wanted: readonly number[]): boolean {
  return shape.length === wanted.length && wanted.every((size, axis) => size < 0 || size === shape[axis]);
}

export function checkInput({ name, datatype, shape }: NamedTensor, wanted?: Datatype, dims?: readonly number[]): void {
  if (wanted && datatype !== wanted) throw badInput(name, `expected the datatype ${wanted}, got ${datatype}.`);
  if (dims && !fitsShape(shape, dims)) {
    const legend = dims.includes(-1) ? ' (-1 is any size)' : '';
    throw badInput(name, `expected the shape ${spellShape(dims)}${legend}, got ${spellShape(shape)}.`);
  }
}

/** `shape`, which fits `from`, in the form of `to`. The variable axes carry over in order. */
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
