import type { Facts } from '../../values/input/tensor-facts.js';
import { tensorFrom } from '../../values/input/tensor-facts.js';
import type { Pattern, PatternStep, Step } from '../../values/schema/paths.js';
import { startsWith } from '../../values/schema/paths.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { DATATYPE_OF, type Datatype } from '../protocol/messages.js';

/** A place in a signature that travels as one tensor. */
export interface Leaf {
  /** Null stands for the keys or the items that only a call decides. */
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
  /** How many lists lie around the element. */
  readonly depth: number;
}

/** Describes a number, boolean or string, or lists of those, which travel as one tensor. */
export function plainType(type: Type): PlainType | undefined {
  const datatype = DATATYPE_OF_KIND[type.kind];
  if (datatype) return { element: type, datatype, depth: 0 };
  const inner = type.kind === 'list' ? plainType(type.element) : undefined;
  return inner && { ...inner, depth: inner.depth + 1 };
}

/** The leaves at and below `steps`, in order. */
export function leavesOf(
  steps: readonly PatternStep[],
  declared: Type,
  known: readonly Pattern<Facts>[],
  mayBeAbsent = false,
): Leaf[] {
  const members = alternatives(declared).filter(({ kind }) => kind !== 'none');
  const optional = mayBeAbsent || declared.kind === 'optional' || declared.kind === 'union' || steps.includes(null);
  const [type] = members;
  if (type === undefined) return [];
  const below = (step: PatternStep, child: Type, absent = optional) => leavesOf([...steps, step], child, known, absent);
  const leaf = { steps, type: declared, optional, datatype: undefined, shape: undefined, example: false };
  if (members.length > 1) return [leaf];

  const plain = plainType(type);
  if (plain) return [{ ...leaf, datatype: plain.datatype, shape: plain.depth ? Array(plain.depth).fill(-1) : [1] }];
  if (type.kind === 'tuple') return type.elements.flatMap((element, index) => below(index, element));
  if ('fields' in type) return type.fields.flatMap((field) => below(field.name, field.type));
  if (type.kind !== 'list' && type.kind !== 'dict') return [{ ...leaf, ...tensorLeaf(factsAt(steps, known)) }];

  const child = type.kind === 'dict' ? type.value : type.element;
  const inside = known.filter((each) => startsWith(each.steps, steps) && each.steps.length > steps.length);
  const keys = new Set(inside.map((each) => each.steps[steps.length]).filter((key): key is Step => key !== null));
  // A trace or a package reads the same keys on every call, though maybe not all that its example has.
  const read = factsAt(steps, known).findLast((fact) => fact.keys)?.keys;
  const isFixed = keys.size > 0 && (read !== undefined || inside.some(({ value }) => value.example));
  const named = [...keys].flatMap((key) =>
    below(key, child, optional || !isFixed || read?.includes(`${key}`) === false),
  );
  return isFixed ? named : [...named, ...below(null, child)];
}

function factsAt(steps: readonly PatternStep[], known: readonly Pattern<Facts>[]): Facts[] {
  const here = known.filter((each) => each.steps.length === steps.length && startsWith(steps, each.steps));
  return here.map(({ value }) => value);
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

/** Leaves less the wildcards that stand beside known keys. */
export function listedLeaves(leaves: readonly Leaf[]): Leaf[] {
  const isCovered = ({ steps }: Leaf) =>
    steps.includes(null) && leaves.some((other) => !other.steps.includes(null) && startsWith(other.steps, steps));
  return leaves.filter((leaf) => !isCovered(leaf));
}
