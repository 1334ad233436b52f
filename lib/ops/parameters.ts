// What one parameter of an operator accepts.
import type { OperatorParameter } from '../bridge/descriptions.js';
import { resolveDevice } from '../bridge/devices.js';
import { MAX_DEPTH } from '../support/limits.js';
import { checkerFor } from '../values/check/checker.js';
import { listChecker } from '../values/check/containers.js';
import { checkDType, checkInt, checkScalar } from '../values/check/scalars.js';
import { checkTensor } from '../values/check/tensors.js';
import type { Checker } from '../values/input/check-context.js';
import { Mismatch } from '../values/input/mismatch.js';
import { PathMatcher } from '../values/schema/paths.js';
import type { Type } from '../values/schema/types.js';
import { isTypedArray } from '../values/tensor/dtypes.js';
import { Tensor } from '../values/tensor/tensor.js';

/**
 * All overloads are tried with 'exact' checks first and 'loose' ones second, so that `max(x, 1)` reads 1 as an axis.
 * Loose checks accept one int for a list, an array for a tensor, and a 0-d tensor for a number.
 */
export type Strictness = 'exact' | 'loose';

/** For these operators, PyTorch accepts a number in place of either tensor. */
export const ARITHMETIC = /^(add|sub|subtract|rsub|mul|multiply|div|divide|true_divide|floor_divide)$/;

const INDICES = new PathMatcher([{ steps: [], value: { dtype: 'int64', example: true } as const }]);

const isNumber = (value: unknown) =>
  typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean';

function acceptingScalarTensor(check: Checker, isFloat: boolean): Checker {
  return (value, known, context) => {
    if (!Tensor.isTensor(value) || value.shape.length > 0) return check(value, known, context);
    const item = value.item();
    // A float tensor with a whole value must not turn into an int.
    if (typeof item === 'number' && /float/.test(value.dtype))
      return check === checkInt ? check(value, known, context) : item;
    return check(isFloat ? Number(item) : item, known, context);
  };
}

function tensorChecker(operator: string, { name }: OperatorParameter, strictness: Strictness): Checker {
  const known = /^(index|indices|offsets)$/.test(name) ? INDICES : undefined;
  return (value, _known, context) => {
    if (Tensor.isTensor(value) || isTypedArray(value)) return checkTensor(value, undefined, context);
    if (strictness === 'exact') throw Mismatch.expected('Tensor', value);
    if (!isNumber(value)) return checkTensor(value, known && !holdsBooleans(value) ? known : undefined, context);
    if (ARITHMETIC.test(operator)) return checkScalar(value);
    throw Mismatch.expected('Tensor', value, 'Wrap it in tensor().');
  };
}

/** An array of booleans is a mask. Converting it to int64 would turn it into the indices 0 and 1. */
function holdsBooleans(value: unknown): boolean {
  let first = value;
  for (let depth = 0; Array.isArray(first) && depth < MAX_DEPTH; depth++) first = first[0];
  return typeof first === 'boolean';
}

export function parameterChecker(operator: string, parameter: OperatorParameter, strictness: Strictness): Checker {
  const compose = (type: Type): Checker => {
    if (type.kind === 'optional') {
      const check = compose(type.element);
      return (value, known, context) => (value === null || value === undefined ? null : check(value, known, context));
    }
    if (type.kind === 'list') {
      const check = listChecker(type, type.element, compose(type.element));
      const repeats = strictness === 'loose' ? parameter.repeats : 0;
      return (value, known, context) =>
        check(repeats > 0 && isNumber(value) ? Array(repeats).fill(value) : value, known, context);
    }
    if (parameter.enumeration === 'dtype') return checkDType;
    if (type.kind === 'tensor') return tensorChecker(operator, parameter, strictness);
    if (type.kind === 'device') {
      return (value) => {
        if (typeof value !== 'string') throw Mismatch.expected("a device, as in 'cpu' or 'cuda:0'", value);
        return { kind: 'device', name: resolveDevice(value) };
      };
    }
    const takesItem = strictness === 'loose' && ['int', 'float', 'scalar'].includes(type.kind);
    return takesItem ? acceptingScalarTensor(checkerFor(type), type.kind === 'float') : checkerFor(type);
  };
  return compose(parameter.type);
}
