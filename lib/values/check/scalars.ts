import { listNames } from '../../support/text.js';
import { assertAttached } from '../input/create-tensor.js';
import { Mismatch } from '../input/mismatch.js';
import type { FactsAt } from '../input/tensor-facts.js';
import { asComplex } from '../input/write-elements.js';
import { backend } from '../tensor/backend.js';
import { DTYPES, dtypeOfArray, isDType, TORCH_DTYPE_NUMBERS } from '../tensor/dtypes.js';
import type { Value } from '../tree/value.js';

export function checkDType(value: unknown): Value {
  if (isDType(value)) return BigInt(TORCH_DTYPE_NUMBERS[value]);
  throw Mismatch.expected(`a dtype (${DTYPES.join(', ')})`, value);
}

export function checkInt(value: unknown, known?: FactsAt): Value {
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  if (typeof value === 'string' && known?.values.some((facts) => facts.isDType)) return checkDType(value);
  if (typeof value !== 'bigint') {
    throw Mismatch.expected('int', value, Number.isInteger(value) ? 'Beyond 2^53, pass a bigint.' : undefined);
  }
  if (BigInt.asIntN(64, value) !== value) throw Mismatch.expected('int, which has 64 bits', value);
  return value;
}

export function checkFloat(value: unknown): Value {
  if (typeof value !== 'number') throw Mismatch.expected('float', value);
  return value;
}

export function checkBool(value: unknown): Value {
  if (typeof value !== 'boolean') throw Mismatch.expected('bool', value);
  return value;
}

export function checkNone(value: unknown): Value {
  if (value !== null && value !== undefined) throw Mismatch.expected('None (null)', value);
  return null;
}

export function checkComplex(value: unknown): Value {
  const parts = typeof value === 'number' ? { re: value, im: 0 } : asComplex(value);
  if (!parts) throw Mismatch.expected('complex, as { re, im }', value);
  return { kind: 'complex', ...parts };
}

export function checkScalar(value: unknown): Value {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return checkInt(value);
  if (typeof value === 'number' || typeof value === 'boolean') return value;
  if (asComplex(value)) return checkComplex(value);
  throw Mismatch.expected('Scalar (a number or a boolean)', value);
}

export function checkStr(value: unknown): Value {
  if (typeof value === 'string') {
    if (value.isWellFormed()) return value;
    throw new Mismatch('this string holds half of a surrogate pair, which UTF-8 cannot carry. Use toWellFormed().', {});
  }
  if (dtypeOfArray(value) !== 'uint8') throw Mismatch.expected('str', value);
  assertAttached(value as Uint8Array);
  return new Uint8Array(value as Uint8Array);
}

/** These device types are accepted even on a machine that lacks them. Any other type needs a loaded back end. */
const DEVICE_TYPES = ['cpu', 'cuda', 'meta', 'mps', 'xpu'];

export function checkDevice(value: unknown): Value {
  const type = typeof value === 'string' ? /^([a-z_]+)(:(0|[1-9]\d?))?$/.exec(value)?.[1] : undefined;
  if (type && (DEVICE_TYPES.includes(type) || backend.hasDevice(type)))
    return { kind: 'device', name: value as string };
  throw Mismatch.expected("Device, as in 'cpu' or 'cuda:0'", value);
}

export function enumChecker(name: string, members: readonly string[]): (value: unknown) => Value {
  return (value) => {
    if (typeof value === 'string' && members.includes(value)) return { kind: 'enum', name: value };
    throw Mismatch.expected(`the name of a member of ${name} (${listNames(members)})`, value);
  };
}
