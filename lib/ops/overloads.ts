import { addon } from '../bridge/addon.js';
import { settleThreads } from '../bridge/configure.js';
import type { NativeOverload, OperatorParameter } from '../bridge/descriptions.js';
import { performSync } from '../bridge/operations.js';
import { innerTypes, type Type } from '../values/schema/types.js';

export function holdsUnsupported(type: Type): boolean {
  return type.kind === 'unsupported' || type.kind === 'class' || innerTypes(type).some(holdsUnsupported);
}

/**
 * Parameters that JavaScript cannot give, which keep their defaults: a generator, and what only concerns memory, since
 * every tensor here is dense and row-major.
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
  // The first takes names of axes, which no tensor here has. The second is TorchScript's way of taking any sequence.
  const isOdd = /\.\w*(names|dimname|hacked_twin)|\.\w*name\(/i.test(schema);
  return !needsFixed && !isOdd && returns.length > 0 && !returns.some(({ type }) => holdsUnsupported(type));
}

/** The overloads of an ATen operator that can be called from JavaScript, in LibTorch's order. */
export function overloadsOf(name: string): NativeOverload[] {
  settleThreads();
  return (performSync(() => addon().overloads(name)) as NativeOverload[]).filter(isUsable);
}

/** As in `x.reshape(2, 3)`: Python lets the items stand for a list of ints that is the only argument by position. */
export function takesSpreadInts(parameters: readonly OperatorParameter[]): boolean {
  const positional = parameters.filter(({ keywordOnly }) => !keywordOnly);
  const type = positional[0]?.type;
  return positional.length === 1 && type?.kind === 'list' && type.element.kind === 'int';
}
