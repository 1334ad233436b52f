import { elementWriter } from '../../values/input/write-elements.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { openResult, stepOfKey } from '../../values/tree/walk.js';
import { DATATYPE_OF, type Datatype, DTYPE_OF, type NamedTensor, type Text } from '../protocol/messages.js';
import { plainType } from './leaves.js';
import { pathSteps, placeKey, shortName, tritonSteps } from './names.js';

export interface ResultLeaf {
  readonly steps: readonly Step[];
  readonly name: string;
  /** Undefined for None, which still takes a position. */
  readonly tensor: NamedTensor | undefined;
  /** Whether the value was a flat list, which may be reshaped freely. */
  readonly isList: boolean;
}

const ANY: Type = { kind: 'any' };

/** The leaves of a result, in order. The tensors in a list of `stackedItems` items get a leading axis of 1. */
export function flattenResult(result: unknown, returns: Type, stackedItems?: number): ResultLeaf[] {
  const leaves: ResultLeaf[] = [];
  const names = new Set<string>();
  const visit = (value: unknown, declared: Type, steps: Step[], leading: number[]): void => {
    const type = memberFor(declared, value);
    const whole = Tensor.isTensor(value) ? fromTensor(value, leading) : fromPlain(value, type);
    if (whole || value === null) {
      const short = shortName(steps);
      const name = names.has(short) ? formatPath(steps) : short;
      names.add(name);
      const isList = Array.isArray(value) && whole?.shape.length === 1;
      leaves.push({ steps, name, isList, tensor: whole && ({ name, ...whole } as NamedTensor) });
      return;
    }
    const isPerItem = type.kind === 'list' && (value as unknown[]).length === stackedItems;
    for (const [key, item] of entriesOf(value as object)) {
      visit(item, childType(type, key), [...steps, key], isPerItem ? [1] : leading);
    }
  };
  visit(result, returns, ['result'], []);
  return leaves;
}

/** Gives a function that finds a leaf by its own name, its path, or Triton's brackets. */
export function leafFinder(leaves: readonly ResultLeaf[]): (name: string) => ResultLeaf | undefined {
  // Reversed, so that the first leaf wins if two have the same key.
  const indexBy = (keyOf: (leaf: ResultLeaf) => string) =>
    new Map(leaves.toReversed().map((leaf) => [keyOf(leaf), leaf]));
  const byName = indexBy(({ name }) => name);
  let byPlace: Map<string, ResultLeaf> | undefined;
  return (name) => {
    const own = byName.get(name);
    if (own || !/^(result|RESULT)/.test(name)) return own;
    const [root, ...rest] = tritonSteps(name) ?? pathSteps(name) ?? [];
    if (root !== 'result' && root !== 'RESULT') return undefined;
    byPlace ??= indexBy(({ steps }) => placeKey(steps));
    return byPlace.get(placeKey(['result', ...rest]));
  };
}

function entriesOf(container: object): Iterable<[Step, unknown]> {
  // `openResult` treats a class instance as opaque, but the server sends its fields as outputs.
  const entries = openResult(container)?.entries ?? Object.entries(container);
  return entries.map(([key, item], index) => [Tensor.isTensor(key) ? index : stepOfKey(key), item]);
}

/** The member of a union that the value belongs to, or `ANY` if that is ambiguous or does not matter. */
function memberFor(declared: Type, value: unknown): Type {
  if (value === null || Tensor.isTensor(value)) return ANY;
  const isArray = Array.isArray(value);
  const members = alternatives(declared).filter(
    ({ kind }) => kind !== 'none' && kind !== 'tensor' && isArray === (kind === 'list' || kind === 'tuple'),
  );
  return members.length === 1 ? (members[0] as Type) : ANY;
}

function childType(type: Type, key: Step): Type {
  if (type.kind === 'list') return type.element;
  if (type.kind === 'dict') return type.value;
  if (type.kind === 'tuple') return type.elements[key as number] ?? ANY;
  return ('fields' in type ? type.fields.find(({ name }) => name === key)?.type : undefined) ?? ANY;
}

type Unnamed = Omit<NamedTensor, 'name'>;

export function fromTensor({ dtype, shape, data }: Tensor, leading: readonly number[]): Unnamed {
  const pairs = DTYPE_INFO[dtype].category === 'complex' ? [2] : [];
  return { datatype: DATATYPE_OF[dtype], shape: [...leading, ...shape, ...pairs], data };
}

/** Converts a number, boolean or string, or rectangular lists of them. Undefined for any other value. */
function fromPlain(value: unknown, type: Type): Unnamed | undefined {
  const plain = plainType(type);
  if (!plain && type.kind !== 'any') return undefined;
  const shape: number[] = [];
  let items = [value];
  while (plain ? shape.length < plain.depth : Array.isArray(items[0])) {
    const size = (items[0] as unknown[] | undefined)?.length ?? 0;
    if (items.some((item) => !Array.isArray(item) || item.length !== size)) return undefined;
    shape.push(size);
    items = items.flat();
  }
  const datatype = plain && plain.element.kind !== 'scalar' ? plain.datatype : datatypeOfItems(items);
  if (!datatype) return undefined;
  if (shape.length === 0) shape.push(1);
  if (datatype === 'BYTES') return { datatype, shape, data: items as Text[] };
  const data = allocate(DTYPE_OF[datatype], items.length);
  const write = elementWriter(DTYPE_OF[datatype], data);
  for (const [index, item] of items.entries()) write(index, item);
  return { datatype, shape, data };
}

function datatypeOfItems(items: readonly unknown[]): Datatype | undefined {
  if (items.length === 0) return undefined;
  if (items.every((item) => typeof item === 'string' || item instanceof Uint8Array)) return 'BYTES';
  if (items.every((item) => typeof item === 'boolean')) return 'BOOL';
  if (items.every((item) => typeof item === 'number')) return 'FP64';
  return items.every((item) => typeof item === 'bigint' || Number.isSafeInteger(item)) ? 'INT64' : undefined;
}
