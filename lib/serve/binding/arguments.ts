import { MAX_VALUES } from '../../support/limits.js';
import { setOwn } from '../../support/objects.js';
import { formatShape } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import { alternatives } from '../../values/schema/type-paths.js';
import { formatType, type Type } from '../../values/schema/types.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { elementReader } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { badInput } from '../protocol/errors.js';
import { extentOf, MAX_TENSORS } from '../protocol/limits.js';
import { type Datatype, DTYPE_OF, type NamedTensor } from '../protocol/messages.js';
import { type PlainType, plainType } from './leaves.js';

type Container = unknown[] | Record<string, unknown> | Map<unknown, unknown>;

/** One level of a path: the key, the type of the value there, and how to create the container that has the key. */
interface Hop {
  readonly key: Step | bigint;
  readonly create: () => Container;
  readonly type: Type;
}

/** A location in a method's arguments, and the path to it. The first hop indexes the argument list. */
export interface ArgumentPlace {
  readonly steps: readonly Step[];
  readonly hops: readonly Hop[];
  readonly type: Type;
}

export function findPlace(
  signature: SignatureDescription,
  [name, ...rest]: readonly Step[],
): ArgumentPlace | undefined {
  const position = signature.parameters.findIndex((parameter) => parameter.name === name);
  const parameter = signature.parameters[position];
  if (!parameter) return undefined;
  let { type } = parameter;
  const hops: Hop[] = [{ key: position, create: () => [], type }];
  const steps: Step[] = [parameter.name];
  for (const step of rest) {
    const hop = alternatives(type)
      .map((member) => hopInto(member, String(step)))
      .find(Boolean);
    if (!hop) return undefined;
    hops.push(hop);
    steps.push(typeof hop.key === 'bigint' ? step : hop.key);
    type = hop.type;
  }
  return { steps, hops, type };
}

function hopInto(type: Type, step: string): Hop | undefined {
  const index = /^\d+$/.test(step) ? Number(step) : Infinity;
  switch (type.kind) {
    case 'list':
      return index < MAX_TENSORS ? { key: index, create: () => [], type: type.element } : undefined;
    case 'tuple': {
      const element = type.elements[index];
      return element && { key: index, create: () => type.elements.map(() => undefined), type: element };
    }
    case 'namedtuple': {
      const field = type.fields.find(({ name }) => name === step) ?? type.fields[index];
      return field && { key: field.name, create: () => ({}), type: field.type };
    }
    case 'dict':
      if (type.key.kind === 'str') return { key: step, create: () => ({}), type: type.value };
      if (type.key.kind !== 'int' || !/^-?\d{1,19}$/.test(step)) return undefined;
      return { key: BigInt(step), create: () => new Map(), type: type.value };
    default:
      return undefined;
  }
}

/** What an input is converted to. `stacked` is a `List[Tensor]` sent as one tensor, with one item in each row. */
export type Form = 'tensor' | 'stacked' | PlainType;

/** Whether the input becomes a flat list, and thereby loses its shape. */
export const isFlatList = (form: Form): boolean => typeof form !== 'string' && form.depth === 1;

const TEXTS = plainType({ kind: 'list', element: { kind: 'str' } }) as PlainType;

function formIn(type: Type, datatype: Datatype): Form | undefined {
  const isText = datatype === 'BYTES';
  if (type.kind === 'any') return isText ? TEXTS : 'tensor';
  if (type.kind === 'tensor') return isText ? undefined : 'tensor';
  if (type.kind === 'list' && type.element.kind === 'tensor') return isText ? undefined : 'stacked';
  const plain = plainType(type);
  if (!plain) return undefined;
  const isNumber = !isText && datatype !== 'BOOL';
  const fits = plain.datatype === 'FP64' ? isNumber : plain.datatype === 'INT64' && datatype.includes('INT');
  return fits || plain.datatype === datatype ? plain : undefined;
}

/** Chooses the form of an input. For a union it prefers a tensor, then a list, then a single value. */
export function formOf(name: string, datatype: Datatype, { steps, type, hops }: ArgumentPlace): Form {
  const forms = alternatives(type).flatMap((member) => formIn(member, datatype) ?? []);
  const form = forms.find((each) => each === 'tensor') ?? forms.find((each) => (each as PlainType).depth) ?? forms[0];
  if (form) return form;
  const problem = `${formatPath(steps)} is ${formatType(type)}, which cannot take ${datatype}.`;
  if (datatype !== 'BYTES' || !alternatives(type).some(({ kind }) => kind === 'tensor')) throw badInput(name, problem);
  const wayOut =
    hops.at(-2)?.type.kind === 'dict'
      ? 'as an argument of its own, or in a Dict[str, Union[List[str], Tensor]]'
      : 'in place of this Tensor';
  throw badInput(
    name,
    `${problem} A Tensor cannot hold text. Turn the text into ids before sending it, ` +
      `or script the model (tracing cannot do this) to take a List[str] ${wayOut}.`,
  );
}

function argumentOf(input: NamedTensor, shape: readonly number[], form: Form): unknown {
  if (typeof form !== 'string') return plainValue(input, shape, form);
  if (input.datatype === 'BYTES') throw badInput(input.name, 'a Tensor cannot hold text.');
  const { data } = input;
  const dtype = DTYPE_OF[input.datatype];
  if (form === 'tensor') return new Tensor(dtype, shape, data);
  const [rows = Infinity, ...item] = shape;
  if (rows > MAX_TENSORS) throw badInput(input.name, `a List[Tensor] needs a leading axis of at most ${MAX_TENSORS}.`);
  const size = elementCount(item);
  return Array.from({ length: rows }, (_, row) => new Tensor(dtype, item, data.subarray(row * size, (row + 1) * size)));
}

function plainValue(input: NamedTensor, shape: readonly number[], { element, depth }: PlainType): unknown {
  const { name, datatype, data } = input;
  const read = datatype === 'BYTES' ? (index: number) => data[index] : elementReader(DTYPE_OF[datatype], data);
  const next = element.kind === 'float' ? (index: number) => Number(read(index)) : read;
  if (depth === 0 && data.length !== 1) {
    throw badInput(name, `${formatType(element)} takes one element, and the shape is ${formatShape(shape)}.`);
  }
  if (depth > 1 && shape.length !== depth) {
    throw badInput(name, `these nested lists take ${depth} axes, and the shape is ${formatShape(shape)}.`);
  }
  const sizes = depth > 1 ? shape : [data.length].slice(0, depth);
  let index = 0;
  const build = (axis: number): unknown =>
    axis === sizes.length ? next(index++) : Array.from({ length: sizes[axis] as number }, () => build(axis + 1));
  return build(0);
}

/** Puts values at their places, making the containers on the way. */
export class ArgumentBuilder {
  readonly args: unknown[];
  #made: Set<unknown> | undefined;
  #values = 0;

  constructor(signature: SignatureDescription) {
    this.args = signature.parameters.map(() => undefined);
  }

  add(input: NamedTensor, shape: readonly number[], place: ArgumentPlace, form: Form): void {
    // Check the limit before the conversion turns each element into a heap object.
    if (form !== 'tensor') this.#values += form === 'stacked' ? (shape[0] ?? 0) : extentOf(shape);
    if (this.#values > MAX_VALUES) {
      throw badInput(input.name, `the request's lists exceed the limit of ${MAX_VALUES} items.`, 'too-large');
    }
    this.put(input.name, place, argumentOf(input, shape, form));
  }

  put(name: string, { hops, steps }: ArgumentPlace, value: unknown): void {
    let container: Container = this.args;
    for (let at = 0; at < hops.length; at++) {
      const { key } = hops[at] as Hop;
      const next = hops[at + 1];
      let child = childOf(container, key);
      if (child === undefined) {
        child = next ? next.create() : value;
        setChild(container, key, child);
        if (next) this.#made = (this.#made ?? new Set()).add(child);
      } else if (!next || !this.#made?.has(child) || !isAlike(child, next.create())) {
        throw badInput(name, `another input already gives ${formatPath(steps.slice(0, at + 1))}.`);
      }
      container = child as Container;
    }
  }
}

/** Two inputs may lead into different members of a union, such as a list and a dict, which cannot both be built. */
function isAlike(made: unknown, wanted: Container): boolean {
  return Object.getPrototypeOf(made) === Object.getPrototypeOf(wanted);
}

function childOf(container: Container, key: Hop['key']): unknown {
  if (container instanceof Map) return container.get(key);
  return Object.hasOwn(container, key as Step) ? (container as Record<Step, unknown>)[key as Step] : undefined;
}

function setChild(container: Container, key: Hop['key'], value: unknown): void {
  if (container instanceof Map) container.set(key, value);
  else setOwn(container as Record<string, unknown>, key as string, value);
}
