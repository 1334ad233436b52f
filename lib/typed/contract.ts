import type { Method } from '../model/method.js';
import { factsOf } from '../model/method-facts.js';
import type { Model } from '../model/model.js';
import { TorchError } from '../support/errors.js';
import type { Facts } from '../values/input/tensor-facts.js';
import { formatPath } from '../values/schema/paths.js';
import { innerTypes, type Type } from '../values/schema/types.js';
import { DTYPE_INFO, type DType } from '../values/tensor/dtypes.js';

// Users keep these in generated files, so version 1 must be spelled and checked this way for good.

export interface MethodContract {
  signature: string;
  /** The sorted keys of the dicts whose keys are fixed, by path. */
  keys: Record<string, string[]>;
  /** The dtypes that the result's tensors were typed with, by path. Older modules have none. */
  dtypes?: Record<string, string[]>;
}

export interface Contract {
  version: number;
  methods: Record<string, MethodContract>;
}

/** A type by its structure alone: renaming or moving a Python class changes nothing for a caller. */
function spell(type: Type): string {
  if (type.kind === 'enum') return `enum[${type.members.toSorted().join(', ')}]`;
  const inner = innerTypes(type).map(spell);
  const parts = 'fields' in type ? type.fields.map(({ name }, index) => `${name}: ${inner[index]}`) : inner;
  return parts.length > 0 ? `${type.kind}[${parts.join(', ')}]` : type.kind;
}

/** What a tensor of the result can be, where the file says. The `dtype` option turns any float into float32. */
export function returnedDTypes(facts: readonly Facts[]): DType[] {
  const dtype = facts.findLast((each) => each.dtype && !each.example)?.dtype;
  if (!dtype) return [];
  return DTYPE_INFO[dtype].category === 'float' && dtype !== 'float32' ? [dtype, 'float32'] : [dtype];
}

export function contractOf(method: Method): MethodContract {
  const { parameters, returns } = method.signature;
  const spelled = parameters.map((each) => `${each.name}${'default' in each ? '?' : ''}: ${spell(each.type)}`);
  const keys = new Map<string, string[]>();
  const dtypes = new Map<string, string[]>();
  for (const { steps, value } of factsOf(method)) {
    const [path, found] = [formatPath(steps), value.seenKeys ?? value.keys];
    if (found) keys.set(path, [...new Set([...(keys.get(path) ?? []), ...found])].sort());
    if (steps[0] === 'result' && returnedDTypes([value]).length > 0) dtypes.set(path, returnedDTypes([value]));
  }
  return {
    signature: `(${spelled.join(', ')}) -> ${spell(returns)}`,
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
  // Only the recorded keys are compared: a later release may find out more about the same file.
  const keysNow = new Map(Object.entries(now.keys).map(([path, keys]) => [path, JSON.stringify(keys)]));
  const dtypesNow = new Map(Object.entries(now.dtypes ?? {}).map(([path, [dtype = '']]) => [path, dtype]));
  const recast = Object.entries(was.dtypes ?? {})
    .filter(([path, dtypes]) => dtypesNow.has(path) && !dtypes.includes(dtypesNow.get(path) as string))
    .map(([path, [dtype]]) => `${name}: ${path} was ${dtype}, and is ${dtypesNow.get(path)}`);
  const rekeyed = Object.entries(was.keys)
    .filter(([path, keys]) => keysNow.get(path) !== JSON.stringify(keys))
    .map(
      ([path, keys]) =>
        `${name}: the keys of ${path} were ${JSON.stringify(keys)}, and are ${keysNow.get(path) ?? 'not fixed'}`,
    );
  return [...rekeyed, ...recast];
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
