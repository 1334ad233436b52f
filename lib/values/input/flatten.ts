import { types } from 'node:util';
import { TorchError } from '../../support/errors.js';
import { MAX_DEPTH } from '../../support/limits.js';
import { isPlainObject, setOwn } from '../../support/objects.js';
import { plural } from '../../support/text.js';
import type { Step } from '../schema/paths.js';
import { isTypedArray } from '../tensor/dtypes.js';
import { Tensor } from '../tensor/tensor.js';
import { CheckContext } from './check-context.js';
import { buildTensor } from './create-tensor.js';
import { Mismatch, reading } from './mismatch.js';
import { listOf } from './options.js';

/** A tree without its tensors. Values that JSON cannot hold exactly are stored as strings. */
export type StructureNode =
  | { kind: 'tensor' | 'undefined' }
  | { kind: 'value'; value: string | number | boolean | null }
  | { kind: 'number' | 'bigint' | 'bytes'; text: string }
  | { kind: 'array'; items: StructureNode[] }
  | { kind: 'object'; entries: [string, StructureNode][] }
  | { kind: 'map'; entries: [StructureNode, StructureNode][] };

/** A tree's structure. It is plain JSON, so it can be stored. */
export interface Structure {
  version: 1;
  root: StructureNode;
}

function descend(context: CheckContext, depth: number, count: number): void {
  if (depth >= MAX_DEPTH) throw Mismatch.tooDeep();
  context.count(count);
}

function at<T>(step: Step, visit: () => T): T {
  try {
    return visit();
  } catch (thrown) {
    throw Mismatch.at(thrown, step);
  }
}

/** Takes the tensors out of a tree, depth first. A typed array is a 1-D tensor; a Buffer is a string's raw bytes. */
export function flatten(tree: unknown): { leaves: Tensor[]; structure: Structure } {
  const leaves: Tensor[] = [];
  const context = new CheckContext(undefined, false);
  const visit = (value: unknown, depth: number): StructureNode => {
    if (value === undefined) return { kind: 'undefined' };
    if (typeof value === 'bigint') return { kind: 'bigint', text: String(value) };
    if (typeof value === 'number' && (!Number.isFinite(value) || Object.is(value, -0))) {
      return { kind: 'number', text: value === 0 ? '-0' : String(value) };
    }
    if (value === null || typeof value === 'number' || typeof value === 'string' || typeof value === 'boolean') {
      return { kind: 'value', value };
    }
    if (Buffer.isBuffer(value)) return { kind: 'bytes', text: value.toString('base64') };
    if (Tensor.isTensor(value) || isTypedArray(value)) {
      leaves.push(Tensor.isTensor(value) ? value : buildTensor(value, undefined, undefined, true));
      return { kind: 'tensor' };
    }
    const below = (step: Step, read: () => unknown) => at(step, () => visit(read(), depth + 1));
    if (Array.isArray(value)) {
      const { length } = value;
      descend(context, depth, length);
      return { kind: 'array', items: Array.from({ length }, (_, index) => below(index, () => value[index])) };
    }
    if (types.isMap(value)) {
      descend(context, depth, value.size);
      const entries = [...value].map(([key, item], index): [StructureNode, StructureNode] => {
        const step = typeof key === 'string' || typeof key === 'number' ? key : index;
        return [below(step, () => key), below(step, () => item)];
      });
      return { kind: 'map', entries };
    }
    if (!isPlainObject(value))
      throw Mismatch.expected('a tensor, a plain value, an array, a plain object or a Map', value);
    const keys = Object.keys(value);
    descend(context, depth, keys.length);
    return { kind: 'object', entries: keys.map((key) => [key, below(key, () => value[key])]) };
  };
  try {
    return { leaves, structure: { version: 1, root: visit(tree, 0) } };
  } catch (thrown) {
    throw Mismatch.at(thrown, 'tree').toError();
  }
}

/** Puts leaves back where `flatten` took them from. */
export function unflatten<Tree = unknown>(structure: Structure, leaves: readonly Tensor[]): Tree {
  const given = reading('leaves', () => listOf((leaf) => leaf)(leaves, 'leaves'));
  const context = new CheckContext(undefined, false);
  let used = 0;
  const build = (node: StructureNode, depth: number): unknown => {
    const each = <Item, Built>(items: Item[], make: (item: Item) => Built): Built[] => {
      if (!Array.isArray(items)) throw Mismatch.expected('a node made by flatten()', node);
      descend(context, depth, items.length);
      return Array.from(items, make);
    };
    switch (node?.kind) {
      case 'tensor':
        return given[used++];
      case 'undefined':
        return undefined;
      case 'value':
        return node.value;
      case 'number':
        return Number(node.text);
      case 'bigint':
        return BigInt(node.text);
      case 'bytes':
        return Buffer.from(String(node.text), 'base64');
      case 'array':
        return each(node.items, (item) => build(item, depth + 1));
      case 'map':
        return new Map(each(node.entries, ([key, item]) => [build(key, depth + 1), build(item, depth + 1)] as const));
      case 'object': {
        const object: Record<string, unknown> = {};
        each(node.entries, ([key, item]) => setOwn(object, key, build(item, depth + 1)));
        return object;
      }
      default:
        throw Mismatch.expected('a node made by flatten()', node);
    }
  };
  let tree: unknown;
  try {
    if (structure?.version !== 1) throw Mismatch.expected('a structure made by flatten(), of version 1', structure);
    tree = build(structure.root, 0);
  } catch (thrown) {
    throw Mismatch.at(thrown, 'structure').toError();
  }
  if (used === given.length) return tree as Tree;
  throw new TorchError(
    'ERR_TORCH_ARGUMENT',
    `leaves: the structure takes ${plural(used, 'tensor')}, got ${given.length}.`,
  );
}
