import type { Method } from '../model/method.js';
import { factsOf } from '../model/method-facts.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import type { Facts } from '../values/input/tensor-facts.js';
import { formatPath } from '../values/schema/paths.js';
import { innerTypes, type Type } from '../values/schema/types.js';
import { DTYPE_INFO, type DType } from '../values/tensor/dtypes.js';

// A contract records the signatures that a module's types were generated from. Users commit contracts as part of those
// modules, so the format of version 1, and the way that it is checked, must never change.

export interface MethodContract {
  signature: string;
  /** For each dict with fixed keys, by its path: the keys, sorted. */
  keys: Record<string, string[]>;
  /** For each returned tensor, by its path: the dtypes in its generated type. Absent if the file states none. */
  dtypes?: Record<string, string[]>;
}

export interface Contract {
  version: number;
  methods: Record<string, MethodContract>;
}

/** Formats a type without class names, because renaming or moving a Python class changes nothing for a caller. */
function contractType(type: Type): string {
  if (type.kind === 'enum') return `enum[${type.members.toSorted().join(', ')}]`;
  const inner = innerTypes(type).map(contractType);
  const parts = 'fields' in type ? type.fields.map(({ name }, index) => `${name}: ${inner[index]}`) : inner;
  return parts.length > 0 ? `${type.kind}[${parts.join(', ')}]` : type.kind;
}

/** The dtypes that a returned tensor can have, if the file says. With `load`'s `dtype`, any float may be float32. */
export function returnedDTypes(facts: readonly Facts[]): DType[] {
  const dtype = facts.findLast((each) => each.dtype && !each.example)?.dtype;
  if (!dtype) return [];
  return DTYPE_INFO[dtype].category === 'float' && dtype !== 'float32' ? [dtype, 'float32'] : [dtype];
}

export function contractOf(method: Method): MethodContract {
  const { parameters, returns } = method.signature;
  const formatted = parameters.map((each) => `${each.name}${'default' in each ? '?' : ''}: ${contractType(each.type)}`);
  const keys = new Map<string, string[]>();
  const dtypes = new Map<string, string[]>();
  for (const { steps, value } of factsOf(method)) {
    const [path, found] = [formatPath(steps), value.seenKeys ?? value.keys];
    if (found) keys.set(path, [...new Set([...(keys.get(path) ?? []), ...found])].sort());
    if (steps[0] === 'result' && returnedDTypes([value]).length > 0) dtypes.set(path, returnedDTypes([value]));
  }
  return {
    signature: `(${formatted.join(', ')}) -> ${contractType(returns)}`,
    keys: Object.fromEntries(keys),
    ...(dtypes.size > 0 && { dtypes: Object.fromEntries(dtypes) }),
  };
}

function findMethod(model: Model, name: string): Method | undefined {
  try {
    return model.method(name);
  } catch (error) {
    if (error instanceof TorchError && error.code === 'ERR_TORCH_ARGUMENT') return undefined;
    throw error;
  }
}

function changesTo(name: string, was: MethodContract, method: Method | undefined): string[] {
  if (!method) return [`${name} is gone`];
  const now = contractOf(method);
  if (now.signature !== was.signature) return [`${name} was ${was.signature}`, `${name} is  ${now.signature}`];
  // Only the paths in the contract are compared, because a later release may learn more about the same model file.
  const keysNow = new Map(Object.entries(now.keys).map(([path, keys]) => [path, JSON.stringify(keys)]));
  const dtypesNow = new Map(Object.entries(now.dtypes ?? {}).map(([path, [dtype = '']]) => [path, dtype]));
  const changedDTypes = Object.entries(was.dtypes ?? {})
    .filter(([path, dtypes]) => dtypesNow.has(path) && !dtypes.includes(dtypesNow.get(path) as string))
    .map(([path, [dtype]]) => `${name}: ${path} was ${dtype}, and is ${dtypesNow.get(path)}`);
  const changedKeys = Object.entries(was.keys)
    .filter(([path, keys]) => keysNow.get(path) !== JSON.stringify(keys))
    .map(
      ([path, keys]) =>
        `${name}: the keys of ${path} were ${JSON.stringify(keys)}, and are ${keysNow.get(path) ?? 'not fixed'}`,
    );
  return [...changedKeys, ...changedDTypes];
}

export function checkContract(contract: Contract, model: Model): void {
  if (contract?.version !== 1) {
    throw new TorchError('ERR_TORCH_ARGUMENT', 'These types come from a later libtorch-node. Update the package.');
  }
  const changes = Object.entries(contract.methods).flatMap(([name, was]) =>
    changesTo(name, was, findMethod(model, name)),
  );
  if (changes.length === 0) return;
  throw new TorchError(
    'ERR_TORCH_MODEL_FILE',
    "The model's signature has changed since its types were generated. Run `npx libtorch-node types` on it again." +
      changes.map((change) => `\n  ${change}`).join(''),
  );
}
