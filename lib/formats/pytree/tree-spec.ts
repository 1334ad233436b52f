import type { Branch, Tree } from '../../bridge/descriptions.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import type { Pattern, Step } from '../../values/schema/paths.js';
import { formatType, type Type } from '../../values/schema/types.js';

export type { Branch, Tree };

interface Serialized {
  type: string | null;
  context: unknown;
  children_spec: Serialized[];
}

function parseContext(context: unknown): unknown {
  if (typeof context !== 'string') return (context as { dict_context?: unknown } | null)?.dict_context;
  try {
    return JSON.parse(context);
  } catch {
    // A NamedTuple's context is its class name, which is not JSON. Its field names are not stored.
    return undefined;
  }
}

/** Reads what `torch.utils._pytree.treespec_dumps` wrote. */
export function readTree(spec: string): Tree {
  let leaves = 0;
  const read = ({ type, context, children_spec }: Serialized): Tree => {
    if (type === null) return { kind: 'leaf', index: leaves++ };
    const children = children_spec.map(read);
    const name = type.slice(type.lastIndexOf('.') + 1);
    const parsed = parseContext(context);
    const isDataclass = Array.isArray(parsed) && Array.isArray(parsed[0]) && !/dict$/i.test(name);
    const keys: unknown = isDataclass ? parsed[0] : parsed;
    const allOf = (test: (key: unknown) => boolean) =>
      Array.isArray(keys) && keys.length === children.length && keys.every(test);
    if (allOf((key) => typeof key === 'string') || allOf(Number.isSafeInteger)) {
      return { kind: isDataclass ? 'record' : 'dict', name, steps: keys as Step[], children };
    }
    if (/dict$/i.test(name)) throw new Error('it has a dict whose keys are neither all strings nor all integers');
    return { kind: 'sequence', name, steps: [...children.keys()], children };
  };
  const [protocol, root] = JSON.parse(spec) as [number, Serialized];
  if (protocol !== 1) throw new Error(`its call spec has the unknown version ${protocol}`);
  return read(root);
}

/** The steps to each leaf. */
export function leafPaths(tree: Tree, steps: readonly Step[] = []): (readonly Step[])[] {
  if (tree.kind === 'leaf') return [steps];
  return tree.children.flatMap((child, index) => leafPaths(child, [...steps, tree.steps[index] as Step]));
}

/** A list has a fixed length, so its type is a tuple. A dict whose values differ in type becomes a NamedTuple. */
export function typeOfTree(tree: Tree, leafType: (index: number) => Type): Type {
  if (tree.kind === 'leaf') return leafType(tree.index);
  const types = tree.children.map((child) => typeOfTree(child, leafType));
  if (tree.kind === 'sequence') return { kind: 'tuple', elements: types };
  const [first = { kind: 'tensor' }] = types;
  const alike = types.every((type) => JSON.stringify(type) === JSON.stringify(first));
  if (typeof tree.steps[0] === 'number') {
    return { kind: 'dict', key: { kind: 'int' }, value: alike ? first : { kind: 'any' } };
  }
  if (tree.kind === 'dict' && alike) return { kind: 'dict', key: { kind: 'str' }, value: first };
  const fields = types.map((type, index) => ({ name: String(tree.steps[index]), type }));
  const printed = `{${fields.map(({ name, type }) => `${name}: ${formatType(type)}`).join(', ')}}`;
  return { kind: 'namedtuple', name: tree.kind === 'record' ? tree.name : printed, fields };
}

/** The JavaScript value that has these leaves. A branch that is not `wanted` is null. */
export function buildTree(tree: Tree, leaf: (index: number) => unknown, wanted?: ReadonlySet<Tree>): unknown {
  if (wanted && !wanted.has(tree)) return null;
  if (tree.kind === 'leaf') return leaf(tree.index);
  const items = tree.children.map((child) => buildTree(child, leaf, wanted));
  if (tree.kind === 'sequence') return items;
  const entries = items.map((item, index) => [tree.steps[index] as Step, item] as const);
  return typeof tree.steps[0] === 'number' ? new Map(entries) : Object.fromEntries(entries);
}

/** Adds the nodes along a path, and all nodes below its end, to `into`. A null step matches every child. */
export function selectNodes(tree: Tree, [step = null, ...rest]: readonly (string | null)[], into: Set<Tree>): void {
  into.add(tree);
  if (tree.kind === 'leaf') return;
  for (const [index, child] of tree.children.entries()) {
    if (step === null || step === String(tree.steps[index])) selectNodes(child, rest, into);
  }
}

export function* requiredKeys(tree: Tree, steps: readonly Step[] = []): Generator<Pattern<Facts>> {
  if (tree.kind === 'leaf') return;
  if (tree.kind === 'dict' && typeof tree.steps[0] === 'string')
    yield { steps, value: { keys: tree.steps.map(String) } };
  for (const [index, child] of tree.children.entries())
    yield* requiredKeys(child, [...steps, tree.steps[index] as Step]);
}
