import { addon } from '../bridge/addon.js';
import { setDefaultThreads } from '../bridge/configure.js';
import type { NativeOverload, OperatorParameter } from '../bridge/descriptions.js';
import { performSync } from '../bridge/operations.js';
import { innerTypes, type Type } from '../values/schema/types.js';

function holdsUnsupported(type: Type): boolean {
  return type.kind === 'unsupported' || type.kind === 'class' || innerTypes(type).some(holdsUnsupported);
}

/**
 * Whether callers cannot set this parameter, so that it keeps its default. That holds for a generator, and for options
 * about memory layout and copying, because every tensor here is dense and row-major.
 */
export function isFixed({ name, type, enumeration }: OperatorParameter): boolean {
  return (
    holdsUnsupported(type) ||
    enumeration === 'layout' ||
    enumeration === 'memory_format' ||
    /^(pin_memory|non_blocking|unsafe|implicit)$/.test(name)
  );
}

function isUsable({ schema, parameters, returns }: NativeOverload): boolean {
  const needsFixed = parameters.some((each) => isFixed(each) && !each.hasDefault && each.type.kind !== 'optional');
  // Named-axis overloads are useless without named tensors, and `hacked_twin` ones are TorchScript's duplicates.
  const isRedundant = /\.\w*(names|dimname|hacked_twin)|\.\w*name\(/i.test(schema);
  return !needsFixed && !isRedundant && returns.length > 0 && !returns.some(({ type }) => holdsUnsupported(type));
}

/** The overloads of an ATen operator that can be called from JavaScript, in LibTorch's order. */
export function overloadsOf(name: string): NativeOverload[] {
  setDefaultThreads();
  return (performSync(() => addon().overloads(name)) as NativeOverload[]).filter(isUsable);
}

/** Whether the only positional parameter is a list of ints, which Python lets you spread, as in `x.reshape(2, 3)`. */
export function takesSpreadInts(parameters: readonly OperatorParameter[]): boolean {
  const positional = parameters.filter(({ keywordOnly }) => !keywordOnly);
  const type = positional[0]?.type;
  return positional.length === 1 && type?.kind === 'list' && type.element.kind === 'int';
}
