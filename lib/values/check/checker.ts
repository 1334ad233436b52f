import { types } from 'node:util';
import { MAX_DEPTH } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import type { CheckContext, Checker } from '../input/check-context.js';
import { Mismatch } from '../input/mismatch.js';
import type { FactsAt } from '../input/tensor-facts.js';
import { formatType, innerTypes, type Type } from '../schema/types.js';
import { isTypedArray } from '../tensor/dtypes.js';
import { Tensor } from '../tensor/tensor.js';
import { ScriptObject } from '../tree/script-object.js';
import type { Value } from '../tree/value.js';
import { dictChecker, listChecker, namedTupleChecker, tupleChecker } from './containers.js';
import {
  checkBool,
  checkComplex,
  checkDevice,
  checkFloat,
  checkInt,
  checkNone,
  checkScalar,
  checkStr,
  enumChecker,
} from './scalars.js';
import { checkTensor } from './tensors.js';

/** Builds the checker of a declared type. This runs once for each method, not for each call. */
export function checkerFor(type: Type): Checker {
  switch (type.kind) {
    case 'tensor':
      return checkTensor;
    case 'int':
      return checkInt;
    case 'float':
      return checkFloat;
    case 'bool':
      return checkBool;
    case 'scalar':
      return checkScalar;
    case 'complex':
      return checkComplex;
    case 'str':
      return checkStr;
    case 'device':
      return checkDevice;
    case 'none':
      return checkNone;
    case 'any':
      return checkAny;
    case 'enum':
      return enumChecker(type.name, type.members);
    case 'list':
      return listChecker(type, type.element, checkerFor(type.element));
    case 'tuple':
      return tupleChecker(type, type.elements, type.elements.map(checkerFor));
    case 'namedtuple':
      return namedTupleChecker(type.name, type.fields, innerTypes(type).map(checkerFor));
    case 'dict':
      return dictChecker(type, type.key, checkerFor(type.key), checkerFor(type.value));
    case 'optional': {
      const check = checkerFor(type.element);
      return (value, known, context) => (value === null || value === undefined ? null : check(value, known, context));
    }
    case 'union':
      return unionChecker(type, type.members);
    case 'class':
      return (value, _known, context) => checkObject(value, type.name, context);
    case 'future':
    case 'unsupported':
      return () => {
        throw new Mismatch(`${formatType(type)} cannot be passed from JavaScript. Export a method that makes it.`);
      };
  }
}

function checkObject(value: unknown, className: string | undefined, { owner }: CheckContext): Value {
  const expected = `${className ? `an instance of ${className}` : 'an object'} that this model returned`;
  const origin = ScriptObject.originOf(value);
  if (!origin) throw Mismatch.expected(expected, value);
  if (origin.owner !== owner) throw new Mismatch(`expected ${expected}, got one from another model.`);
  if (className && origin.className !== className) {
    throw new Mismatch(`expected ${expected}, got an instance of ${origin.className}.`);
  }
  return { kind: 'object', object: value as ScriptObject };
}

/** A Union tries its strictest members first, so 2 is an int rather than a float, and [1] a list, not a tensor. */
function looseness(type: Type): number {
  const own = { scalar: 1, float: 1, complex: 2, device: 2, dict: 0.5, tensor: 100, any: 1000 }[type.kind as string];
  const textKeys = type.kind === 'dict' && type.key.kind === 'str' ? 0.25 : 0;
  return (own ?? 0) + textKeys + Math.max(0, ...innerTypes(type).map(looseness));
}

function unionChecker(type: Type, members: readonly Type[]): Checker {
  const candidates = members
    .map((member, index) => ({ index, kind: member.kind, check: checkerFor(member), rank: looseness(member) }))
    .sort((a, b) => a.rank - b.rank);
  const takesTensor = members.some(({ kind }) => kind === 'tensor');
  return (value, known, context) => {
    if (takesTensor && (Tensor.isTensor(value) || isTypedArray(value))) return checkTensor(value, known, context);
    let closest: Mismatch | undefined;
    for (const { index, kind, check } of candidates) {
      try {
        const checked = check(value, known, context);
        const needsMember =
          kind === 'list' || kind === 'tuple' || kind === 'namedtuple' || kind === 'dict' || kind === 'enum';
        return needsMember ? Object.assign(checked as Value & object, { member: index }) : checked;
      } catch (thrown) {
        const mismatch = Mismatch.at(thrown);
        if (mismatch.final) throw mismatch;
        if (mismatch.steps.length > (closest?.steps.length ?? 0)) closest = mismatch;
      }
    }
    throw closest ?? Mismatch.expected(formatType(type), value);
  };
}

const ANY: Type = { kind: 'any' };
let anyContainers: Record<'list' | 'object' | 'map', Checker> | undefined;

function checkAnyKey(key: unknown, known: FactsAt, context: CheckContext): Value {
  if (Tensor.isTensor(key)) return checkTensor(key, known, context);
  return typeof key === 'string' ? checkStr(key) : checkScalar(key);
}

function checkAny(value: unknown, known: FactsAt, context: CheckContext): Value {
  if (value === null || value === undefined) return null;
  if (typeof value === 'string') return checkStr(value);
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return checkScalar(value);
  if (Tensor.isTensor(value) || isTypedArray(value)) return checkTensor(value, known, context);
  if (ScriptObject.originOf(value)) return checkObject(value, undefined, context);

  anyContainers ??= {
    list: listChecker(ANY, ANY, checkAny),
    object: dictChecker(ANY, { kind: 'str' }, checkStr, checkAny),
    map: dictChecker(ANY, ANY, checkAnyKey, checkAny),
  };
  let check: Checker;
  if (Array.isArray(value)) check = anyContainers.list;
  else if (types.isMap(value)) check = anyContainers.map;
  else if (isPlainObject(value)) check = anyContainers.object;
  else if (typeof value === 'object' && 'dims' in value) check = checkTensor;
  else throw Mismatch.expected('a tensor, number, boolean, string, null, array, plain object or Map', value);

  if (++context.depth > MAX_DEPTH) throw Mismatch.tooDeep();
  try {
    const checked = check(value, known, context);
    if (check === anyContainers.map && new Set((checked as { keys: Value[] }).keys.map((key) => typeof key)).size > 1) {
      throw new Mismatch('the keys of a Dict must all have one type.');
    }
    return checked;
  } finally {
    context.depth--;
  }
}
