import { isPlainObject } from '../../support/objects.js';
import type { Request } from '../../values/check/arguments.js';
import type { Signature } from '../../values/schema/signature.js';
import type { Type } from '../../values/schema/types.js';
import { elementFromJson } from '../../values/tensor/json.js';

type Members = readonly { readonly name: string; readonly type: Type }[];

const NEVER_OBJECTS = ['int', 'float', 'bool', 'list', 'tuple', 'enum'];

function mapValues(object: object, convert: (value: unknown, key: string) => unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value, key)]));
}

function reviveMembers(value: unknown, members: Members): unknown {
  if (Array.isArray(value)) return value.map((item, index) => revive(item, members[index]?.type));
  if (!isPlainObject(value)) return value;
  return mapValues(value, (item, key) => revive(item, members.find(({ name }) => name === key)?.type));
}

/** Reads the JSON forms that `run` prints, such as "NaN", by the declared type. The method checks the result. */
function revive(value: unknown, type: Type | undefined): unknown {
  switch (type?.kind) {
    case 'int':
    case 'scalar':
    case 'complex':
      return elementFromJson(value);
    case 'float':
      return typeof value === 'bigint' ? Number(value) : elementFromJson(value);
    case 'str':
      return isPlainObject(value) && typeof value.base64 === 'string' ? Buffer.from(value.base64, 'base64') : value;
    case 'optional':
      return revive(value, type.element);
    case 'list':
      return Array.isArray(value) ? value.map((item) => revive(item, type.element)) : value;
    case 'tuple':
      return Array.isArray(value) ? value.map((item, index) => revive(item, type.elements[index])) : value;
    case 'namedtuple':
      return reviveMembers(value, type.fields);
    case 'dict':
      return isPlainObject(value) ? mapValues(value, (item) => revive(item, type.value)) : value;
    default:
      return value;
  }
}

/** An object that names no parameter is the first argument, if that parameter is a dict, a NamedTuple or a tensor. */
function isFirstArgument(value: unknown, parameters: Members): boolean {
  if (!isPlainObject(value) || Object.keys(value).length === 0) return false;
  if (parameters.some(({ name }) => Object.hasOwn(value, name))) return false;
  const kind = parameters[0]?.type.kind;
  return kind === 'dict' || kind === 'namedtuple' || (kind === 'tensor' && 'dtype' in value);
}

/** An array of objects that cannot be the arguments of one call is a list of requests. */
export function isRequestList(value: unknown, { parameters }: Signature): value is unknown[] {
  if (!Array.isArray(value) || value.length === 0 || !value.every(isPlainObject)) return false;
  const kind = parameters[0]?.type.kind ?? '';
  const firstCannotFit = kind === 'tensor' ? !('data' in (value[0] as object)) : NEVER_OBJECTS.includes(kind);
  return value.length > parameters.length || firstCannotFit;
}

export function requestFromJson(value: unknown, { parameters }: Signature): Request {
  return reviveMembers(isFirstArgument(value, parameters) ? [value] : value, parameters) as Request;
}
