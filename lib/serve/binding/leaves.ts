import { getOrInsert } from '../../support/objects.js';
import { type Facts, type FactsAt, tensorFrom } from '../../values/input/tensor-facts.js';
import { PathMatcher, type Pattern, type PatternStep, type Step } from '../../values/schema/paths.js';
import type { Parameter } from '../../values/schema/signature.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { DATATYPE_OF, type Datatype } from '../protocol/messages.js';

/** A place in a signature that travels as one tensor. */
export interface Leaf {
  /** Null is a wildcard for keys or items that are not known before a call. */
  readonly steps: readonly PatternStep[];
  readonly type: Type;
  readonly optional: boolean;
  readonly datatype: Datatype | undefined;
  readonly shape: readonly number[] | undefined;
  /** The sizes are those of a traced file's example, and others may work too. */
  readonly example: boolean;
}

const DATATYPE_OF_KIND: Partial<Record<Type['kind'], Datatype>> = {
  int: 'INT64',
  float: 'FP64',
  scalar: 'FP64',
  bool: 'BOOL',
  str: 'BYTES',
  enum: 'BYTES',
  device: 'BYTES',
};

export interface PlainType {
  readonly element: Type;
  readonly datatype: Datatype;
  /** How many lists the element is nested in. */
  readonly depth: number;
}

/** Describes a number, boolean or string, or lists of those, which travel as one tensor. */
export function plainType(type: Type): PlainType | undefined {
  const datatype = DATATYPE_OF_KIND[type.kind];
  if (datatype) return { element: type, datatype, depth: 0 };
  const inner = type.kind === 'list' ? plainType(type.element) : undefined;
  return inner && { ...inner, depth: inner.depth + 1 };
}

/** A node in the walk through a type. It holds only the facts about its subtree, which keeps wide dicts fast. */
interface TypeNode {
  readonly steps: readonly PatternStep[];
  readonly facts: FactsAt;
  /** The facts of the places below it. */
  readonly inside: readonly Pattern<Facts>[];
}

/** Returns a function that makes the child node for a key or an index. */
function childrenOf({ steps, facts, inside }: TypeNode): (step: PatternStep) => TypeNode {
  const deeper = inside.filter((each) => each.steps.length > steps.length + 1);
  const byStep = new Map<string, Pattern<Facts>[]>();
  for (const each of deeper) {
    const step = each.steps[steps.length];
    if (step !== null) getOrInsert(byStep, String(step), () => []).push(each);
  }
  return (step) => ({
    steps: [...steps, step],
    facts: facts?.step(step),
    inside: step === null ? deeper : (byStep.get(String(step)) ?? []),
  });
}

/** The leaves of the arguments, or of the result, in order. */
export function leavesOf(roots: readonly Pick<Parameter, 'name' | 'type'>[], known: readonly Pattern<Facts>[]): Leaf[] {
  const childAt = childrenOf({ steps: [], facts: new PathMatcher(known), inside: known });
  return roots.flatMap((root) => leavesAt(childAt(root.name), root.type, 'default' in root));
}

function leavesAt(node: TypeNode, declared: Type, mayBeAbsent: boolean): Leaf[] {
  const { steps, facts, inside } = node;
  const members = alternatives(declared).filter(({ kind }) => kind !== 'none');
  const optional = mayBeAbsent || declared.kind === 'optional' || declared.kind === 'union' || steps.includes(null);
  const [type] = members;
  if (type === undefined) return [];
  const childAt = childrenOf(node);
  const below = (step: PatternStep, child: Type, absent = optional) => leavesAt(childAt(step), child, absent);
  const leaf = { steps, type: declared, optional, datatype: undefined, shape: undefined, example: false };
  if (members.length > 1) return [leaf];

  const plain = plainType(type);
  if (plain) return [{ ...leaf, datatype: plain.datatype, shape: plain.depth ? Array(plain.depth).fill(-1) : [1] }];
  if (type.kind === 'tuple') return type.elements.flatMap((element, index) => below(index, element));
  if ('fields' in type) return type.fields.flatMap((field) => below(field.name, field.type));
  if (type.kind !== 'list' && type.kind !== 'dict') return [{ ...leaf, ...tensorLeaf(facts?.values ?? []) }];

  const child = type.kind === 'dict' ? type.value : type.element;
  const keys = new Set(inside.map((each) => each.steps[steps.length]).filter((key): key is Step => key !== null));
  // A trace or a package reads the same keys on every call, though maybe not all that its example has.
  const readKeys = facts?.values.findLast((fact) => fact.keys)?.keys;
  const read = readKeys && new Set(readKeys);
  const isFixed = keys.size > 0 && (read !== undefined || inside.some(({ value }) => value.example));
  const named = [...keys].flatMap((key) => below(key, child, optional || !isFixed || read?.has(`${key}`) === false));
  return isFixed ? named : [...named, ...below(null, child)];
}

function tensorLeaf(facts: readonly Facts[]): Partial<Leaf> {
  const { dtype, shape, example } = tensorFrom(facts);
  if (dtype && DTYPE_INFO[dtype].category === 'complex') return {};
  return {
    datatype: dtype && DATATYPE_OF[dtype],
    shape: example ? shape?.map((size, axis) => (axis === 0 ? -1 : size)) : shape,
    example,
  };
}

/** Drops each wildcard leaf that has known keys beside it, so that metadata lists only the known keys. */
export function listedLeaves(leaves: readonly Leaf[]): Leaf[] {
  const isOpen = ({ steps }: Leaf) => steps.includes(null);
  const open = new PathMatcher(leaves.filter(isOpen).map((leaf) => ({ steps: leaf.steps, value: leaf })));
  const covered = new Set(leaves.flatMap((leaf) => (isOpen(leaf) ? [] : open.covering(leaf.steps as Step[]))));
  return leaves.filter((leaf) => !covered.has(leaf));
}
