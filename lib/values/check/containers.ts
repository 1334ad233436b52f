import { types } from 'node:util';
import { isPlainObject } from '../../support/objects.js';
import { listNames, plural } from '../../support/text.js';
import type { CheckContext, Checker } from '../input/check-context.js';
import { assertAttached } from '../input/create-tensor.js';
import { describeValue, Mismatch } from '../input/mismatch.js';
import type { FactsAt } from '../input/tensor-facts.js';
import type { Step } from '../schema/paths.js';
import { type Field, formatType, type Type } from '../schema/types.js';
import { isTypedArray } from '../tensor/dtypes.js';
import type { Value } from '../tree/value.js';

const NUMBER_KINDS: readonly Type['kind'][] = ['int', 'float', 'scalar'];

/** Checks the `count` items of an array, or with `keys` the named properties of an object. */
function checkItems(
  source: object,
  count: number,
  keys: readonly string[] | undefined,
  checkers: Checker | readonly Checker[],
  known: FactsAt,
  context: CheckContext,
): Value[] {
  context.count(count);
  // Allocated at its final size, because V8 gives a growing array room for at least 17 items.
  const items = new Array<Value>(count);
  let step: Step = 0;
  try {
    for (let index = 0; index < count; index++) {
      step = keys ? (keys[index] as string) : index;
      const check = typeof checkers === 'function' ? checkers : (checkers[index] as Checker);
      items[index] = check((source as Record<Step, unknown>)[step], known?.step(step), context);
    }
  } catch (thrown) {
    throw Mismatch.at(thrown, step);
  }
  return items;
}

export function listChecker(type: Type, element: Type, check: Checker): Checker {
  const ofNumbers = NUMBER_KINDS.includes(element.kind);
  return (value, known, context) => {
    if (ofNumbers && isTypedArray(value)) assertAttached(value);
    else if (!Array.isArray(value)) throw Mismatch.expected(`${formatType(type)}, as an array`, value);
    return { kind: 'list', items: checkItems(value, value.length, undefined, check, known, context) };
  };
}

export function tupleChecker(type: Type, elements: readonly Type[], checkers: readonly Checker[]): Checker {
  const ofNumbers = elements.every(({ kind }) => NUMBER_KINDS.includes(kind));
  const expected = `${formatType(type)}, as an array of ${plural(elements.length, 'item')}`;
  return (value, known, context) => {
    if (!Array.isArray(value) && !(ofNumbers && isTypedArray(value))) throw Mismatch.expected(expected, value);
    if (value.length !== elements.length) {
      const meantAsBatch = elements.length === 1 && value.length > 1;
      const fix = `A tuple's length is fixed${meantAsBatch ? ': to run several, pass one request for each to batch()' : ''}.`;
      throw Mismatch.expected(expected, value, fix);
    }
    return { kind: 'tuple', items: checkItems(value, elements.length, undefined, checkers, known, context) };
  };
}

export function namedTupleChecker(name: string, fields: readonly Field[], checkers: readonly Checker[]): Checker {
  const names = fields.map((field) => field.name);
  const expected = `${name}, as an object or array of ${listNames(names)}`;
  return (value, known, context) => {
    const byName: Record<string, unknown> = Object.create(null);
    if (Array.isArray(value) && value.length === names.length) {
      for (const [index, field] of names.entries()) byName[field] = value[index];
    } else if (isPlainObject(value)) {
      const unknown = Object.keys(value).find((key) => !names.includes(key));
      if (unknown !== undefined) {
        throw Mismatch.at(new Mismatch(`${name} has no such field. Its fields are ${listNames(names)}.`), unknown);
      }
      Object.assign(byName, value);
    } else {
      throw Mismatch.expected(expected, value);
    }
    return { kind: 'tuple', names, items: checkItems(byName, names.length, names, checkers, known, context) };
  };
}

export function dictChecker(type: Type, key: Type, checkKey: Checker, checkItem: Checker): Checker {
  const checkEntries = (entries: [unknown, unknown][], known: FactsAt, context: CheckContext): Value => {
    context.count(entries.length);
    const keys = new Set<Value>();
    const items = entries.map(([given, item]) => {
      const step = stepOf(given);
      try {
        const checked = checkAsKey(checkKey, given, context);
        if (keys.has(checked)) throw new Mismatch('this key is given twice, in two spellings.');
        keys.add(checked);
        return checkItem(item, known?.step(step), context);
      } catch (thrown) {
        throw Mismatch.at(thrown, step);
      }
    });
    requireKeys([...keys], known);
    return { kind: 'dict', keys: [...keys], items };
  };

  return (value, known, context) => {
    if (!isPlainObject(value)) {
      if (types.isMap(value)) return checkEntries([...value], known, context);
      throw Mismatch.expected(`${formatType(type)}, as a plain object or a Map`, value);
    }
    const keys = Object.keys(value);
    if (key.kind !== 'str' || !keys.every((name) => name.isWellFormed())) {
      return checkEntries(
        keys.map((name) => [keyFromText(name, key), value[name]]),
        known,
        context,
      );
    }
    requireKeys(keys, known);
    return { kind: 'dict', keys, items: checkItems(value, keys.length, keys, checkItem, known, context) };
  };
}

function stepOf(key: unknown): Step {
  if (typeof key === 'string' || typeof key === 'number') return key;
  if (typeof key === 'bigint' && Number.isSafeInteger(Number(key))) return Number(key);
  return typeof key === 'bigint' || typeof key === 'boolean' ? String(key) : describeValue(key);
}

function checkAsKey(check: Checker, key: unknown, context: CheckContext): Value {
  try {
    return check(key, undefined, context);
  } catch (thrown) {
    const { problem, final } = Mismatch.at(thrown);
    throw new Mismatch(`as a key, ${problem}`, final);
  }
}

/** An object's keys are always strings, so the key of `{ 1: x }` must be converted to the declared key type. */
function keyFromText(text: string, { kind }: Type): unknown {
  if (kind === 'int' && /^(0|-?[1-9]\d{0,19})$/.test(text)) return BigInt(text);
  if (kind === 'float' && text.trim() === text && text !== '' && !Number.isNaN(Number(text))) return Number(text);
  return kind === 'bool' && (text === 'true' || text === 'false') ? text === 'true' : text;
}

function requireKeys(keys: readonly Value[], known: FactsAt): void {
  const { keys: required, onOtherKey } = known?.values.find((each) => each.keys) ?? {};
  if (!required) return;
  if (onOtherKey && keys.length > required.length) for (const key of keys) onOtherKey(String(key));
  // Most callers give the keys in the example's order, and then no Set is needed.
  if (required.every((key, index) => key === keys[index])) return;
  const given = new Set(keys);
  const missing = required.find((key) => !given.has(key));
  if (missing === undefined) return;
  const got = keys.length > 0 ? listNames(keys) : 'none';
  throw Mismatch.at(new Mismatch(`this key is missing. The model needs ${listNames(required)}; got ${got}.`), missing);
}
