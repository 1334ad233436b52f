import { isPlainObject, setOwn } from '../../support/objects.js';
import type { Step } from '../schema/paths.js';
import { Tensor } from '../tensor/tensor.js';
import type { Assembly, Dictionary, ItemList, Value } from './value.js';

// There are two kinds of tree: arguments, which are checked Values, and results, which are plain JS values.
// The arguments of a request are one tuple whose fields are the parameters.

export type Container = ItemList | Dictionary;

/** A tensor argument. Adding a batch axis to a device tensor makes an Assembly of one part. */
export type Dense = Tensor | Assembly;

export function isContainer(value: Value): value is Container {
  return typeof value === 'object' && value !== null && 'items' in value;
}

export function isDense(value: Value): value is Dense {
  return typeof value === 'object' && value !== null && 'shape' in value;
}

export function isOnHost(value: Value): value is Tensor {
  return Tensor.isTensor(value) && value.device === 'cpu';
}

/** The tensor that holds the elements. */
export function sourceOf(dense: Dense): Tensor {
  return Tensor.isTensor(dense) ? dense : (dense.parts[0]?.tensor as Tensor);
}

export function stepOfKey(key: unknown): Step {
  if (typeof key === 'bigint' && Number.isSafeInteger(Number(key))) return Number(key);
  return typeof key === 'number' ? key : String(key);
}

export function stepAt(container: Container, index: number): Step {
  return container.kind === 'dict' ? stepOfKey(container.keys[index]) : (container.names?.[index] ?? index);
}

/** Copies a tree, outermost value first. Where `replace` returns a value, that value replaces the whole subtree. */
export function rebuild(value: Value, replace: (value: Value) => Value | undefined): Value {
  const replacement = replace(value);
  if (replacement !== undefined) return replacement;
  return isContainer(value) ? { ...value, items: value.items.map((item) => rebuild(item, replace)) } : value;
}

export function someValue(value: Value, fits: (value: Value) => boolean): boolean {
  return fits(value) || (isContainer(value) && value.items.some((item) => someValue(item, fits)));
}

export type Children<Node> = (node: Node) => (readonly [Step, Node])[] | undefined;

export const argumentChildren: Children<Value> = (value) =>
  isContainer(value) ? value.items.map((item, index) => [stepAt(value, index), item]) : undefined;

export const resultChildren: Children<unknown> = (value) =>
  openResult(value)?.entries.map(([key, item]) => [stepOfKey(key), item]);

/** Every value of a tree with its path, outermost first. */
export function* places<Node>(node: Node, children: Children<Node>, steps: Step[] = []): Generator<[Step[], Node]> {
  yield [steps, node];
  for (const [step, child] of children(node) ?? []) yield* places(child, children, [...steps, step]);
}

export type Holder = 'array' | 'record' | 'map';

/** The entries of a container in a result; undefined for a leaf. */
export function openResult(value: unknown): { holder: Holder; entries: [unknown, unknown][] } | undefined {
  if (Array.isArray(value)) return { holder: 'array', entries: [...value.entries()] };
  if (value instanceof Map) return { holder: 'map', entries: [...value] };
  return isPlainObject(value) ? { holder: 'record', entries: Object.entries(value) } : undefined;
}

export function closeResult(holder: Holder, keys: readonly unknown[], items: unknown[]): unknown {
  if (holder === 'array') return items;
  if (holder === 'map') return new Map(keys.map((key, index) => [key, items[index]]));
  const record: Record<string, unknown> = {};
  for (let index = 0; index < keys.length; index++) setOwn(record, keys[index] as string, items[index]);
  return record;
}

/** A copy of a result's container in which each item has been replaced. Undefined for a leaf. */
export function mapResult(value: unknown, replace: (item: unknown, key: unknown) => unknown): unknown {
  const opened = openResult(value);
  if (!opened) return undefined;
  const keys = opened.entries.map(([key]) => key);
  return closeResult(
    opened.holder,
    keys,
    opened.entries.map(([key, item]) => replace(item, key)),
  );
}

/** Converts a checked value back to the plain JS value that a caller could pass. */
export function plainOf(value: Value): unknown {
  if (typeof value !== 'object' || value === null || !('kind' in value)) return value;
  switch (value.kind) {
    case 'list':
    case 'tuple':
      return value.names ? closeResult('record', value.names, value.items.map(plainOf)) : value.items.map(plainOf);
    case 'dict':
      return closeResult('map', value.keys.map(plainOf), value.items.map(plainOf));
    case 'complex':
      return { re: value.re, im: value.im };
    case 'object':
      return value.object;
    default:
      return 'name' in value ? value.name : undefined;
  }
}
