// Spells an operator's overloads in TypeScript.
import type { NativeOverload, OperatorParameter } from '../../dist/bridge/descriptions.js';
import { isFixed, takesSpreadInts } from '../../dist/ops/overloads.js';
import { ARITHMETIC } from '../../dist/ops/parameters.js';
import type { Field, Type } from '../../dist/values/schema/types.js';

const ACCEPTED: Record<string, string> = {
  tensor: 'Tensor | Rows',
  int: 'Int',
  float: 'number',
  bool: 'boolean',
  scalar: 'Scalar',
  str: 'string',
  device: 'string',
  complex: 'Scalar',
};
const RETURNED: Record<string, string> = { ...ACCEPTED, tensor: 'Tensor', int: 'number' };

const GIVES_INDICES = /^(argmax|argmin|argsort|nonzero)$/;
const GIVES_FLAGS = /^(eq|ne|ge|gt|le|lt|isnan|isfinite|logical_\w+)$/;
const KEEPS_DTYPE =
  /^(amax|amin|ceil|chunk|clone|expand|flatten|flip|floor|gather|index_select|log_softmax|masked_fill|masked_select|mean|narrow|neg|pad|permute|relu|repeat|reshape|round|select|slice|softmax|split|squeeze|t|transpose|unbind|unflatten|unsqueeze|view)$/;

function accepted(operator: string, parameter: OperatorParameter, type = parameter.type): string {
  if (type.kind === 'optional') return `${accepted(operator, parameter, type.element)} | null`;
  if (type.kind === 'list') {
    const item = accepted(operator, parameter, type.element);
    return `${parameter.repeats > 0 ? `${item} | ` : ''}readonly ${item.includes(' ') ? `(${item})` : item}[]`;
  }
  if (parameter.enumeration === 'dtype') return 'DType';
  return type.kind === 'tensor' && ARITHMETIC.test(operator)
    ? 'Tensor | Rows | Scalar'
    : (ACCEPTED[type.kind] as string);
}

function returned(type: Type, tensor: string): string {
  if (type.kind === 'list') return `${returned(type.element, tensor)}[]`;
  if (type.kind === 'optional') return `${returned(type.element, tensor)} | null`;
  return type.kind === 'tensor' ? tensor : (RETURNED[type.kind] as string);
}

/** What a method's result is known to be. A dtype that was asked for overrides that. */
function tensorOfMethod(operator: string, result: Field, takesDType: boolean): string {
  if (GIVES_INDICES.test(operator) || result.name === 'indices') return 'Indices';
  if (GIVES_FLAGS.test(operator)) return 'Flags';
  return result.name === 'values' || (KEEPS_DTYPE.test(operator) && !takesDType) ? 'this' : 'Tensor';
}

const label = (name: string) => (/^(default|new|in|var|function|keywords)$/.test(name) ? `${name}_` : name);
const isOptional = (each: OperatorParameter) => each.hasDefault || (each.keywordOnly && each.type.kind === 'optional');

/** The lists of parameters by which it can be called: all by position, or from some point on by name. */
function forms(operator: string, parameters: readonly OperatorParameter[]): string[] {
  const member = (each: OperatorParameter, name: string, optional: boolean) =>
    `${name}${optional ? '?' : ''}: ${accepted(operator, each)}`;
  const positional = parameters.filter(({ keywordOnly }) => !keywordOnly);
  const lastRequired = positional.findLastIndex((each) => !isOptional(each));
  const byPosition = (count: number, mayStop: boolean) =>
    positional.slice(0, count).map((each, index) => member(each, label(each.name), mayStop && index > lastRequired));
  const byName = (count: number) =>
    `keywords: { ${parameters
      .slice(count)
      .map((each) => member(each, each.name, isOptional(each)))
      .join('; ')} }`;
  const found = parameters.slice(positional.length).every(isOptional)
    ? [byPosition(positional.length, true).join(', ')]
    : [];
  const tensors = positional.findIndex(
    ({ type }) => type.kind !== 'tensor' && !(type.kind === 'list' && type.element.kind === 'tensor'),
  );
  // Operators with many parameters would otherwise take a page each.
  const starts = [tensors < 0 ? positional.length : tensors, lastRequired + 1, lastRequired + 2, positional.length];
  for (const count of new Set(starts.map((each) => Math.min(each, positional.length)))) {
    if (count < parameters.length) found.push([...byPosition(count, false), byName(count)].join(', '));
  }
  if (takesSpreadInts(parameters)) found.push(`...${label((positional[0] as OperatorParameter).name)}: Int[]`);
  return found;
}

export function declare(operator: string, overloads: readonly NativeOverload[], asMethod: boolean): string[] {
  const lines = overloads.flatMap(({ parameters: all, returns }) => {
    const open = all.filter((each) => !isFixed(each));
    const own = open.find(({ name }) => name === 'self') ?? open[0];
    if (asMethod && own?.type.kind !== 'tensor') return [];
    const parameters = open.filter((each) => !asMethod || each !== own);
    const plain = parameters.filter((each) => each.enumeration !== 'dtype' || !isOptional(each));
    const variants = asMethod && KEEPS_DTYPE.test(operator) ? [plain, parameters] : [parameters];
    return variants.flatMap((variant) => {
      const takesDType = variant.some(({ enumeration }) => enumeration === 'dtype');
      const results = returns.map((each) =>
        returned(each.type, asMethod ? tensorOfMethod(operator, each, takesDType) : 'Tensor'),
      );
      const result = results.length > 1 ? `[${results.join(', ')}]` : results[0];
      return forms(operator, variant).map((form) => `  ${operator}(${form}): ${result};`);
    });
  });
  return [...new Set(lines)];
}
