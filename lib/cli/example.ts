import type { Method } from '../index.js';
import { fieldAt, itemsAt, keysAt, matchFactsOf } from '../model/method-facts.js';
import { formatShape } from '../support/text.js';
import { type FactsAt, tensorFrom } from '../values/input/tensor-facts.js';
import { formatPath, type Step } from '../values/schema/paths.js';
import { innerTypes, type Type } from '../values/schema/types.js';
import { DTYPE_INFO, type DType, elementCount } from '../values/tensor/dtypes.js';
import { literal, propertyKey } from './types/names.js';

/** A tensor's dtype and shape, without data. */
export class TensorSpec {
  constructor(
    readonly dtype: DType,
    readonly shape: number[],
  ) {}
}

interface ExampleCall {
  /** The arguments that have no default. */
  args: unknown[];
  /** The paths whose dtype, shape or keys the file does not store, and the example guesses. */
  guesses: string[];
  /** The paths whose type is known and whose value is made up. Tensors are always zeros, and are not listed. */
  madeUp: string[];
}

const PLAIN = { int: 1, float: 1, scalar: 1, bool: false, str: 'text', device: 'cpu', complex: { re: 1, im: 0 } };

/** An exported dict with values of several types has a Union as its value type. A key's facts pick the member. */
function likeliestMember(members: readonly Type[], accepted: unknown, known: FactsAt): Type {
  const fits = (type: Type) => {
    if (accepted === undefined) return known !== undefined && innerTypes(type).length > 0;
    if (Array.isArray(accepted)) return type.kind === 'tensor';
    return typeof PLAIN[type.kind as keyof typeof PLAIN] === typeof accepted;
  };
  return members.find(fits) ?? (members[0] as Type);
}

/** Arguments of the right types and, as far as the file tells, of the right keys, dtypes and shapes. */
export function exampleOf(method: Method): ExampleCall {
  const guesses: string[] = [];
  const madeUp: string[] = [];

  function exampleAt(type: Type, known: FactsAt, steps: Step[]): unknown {
    const inner = (innerType: Type, step: Step) => exampleAt(innerType, known?.step(step), [...steps, step]);
    const accepted = known?.values.findLast((facts) => 'accepted' in facts)?.accepted;
    switch (type.kind) {
      case 'tensor': {
        const { dtype = 'float32', shape } = tensorFrom(known?.values);
        if (!shape) guesses.push(formatPath(steps));
        return new TensorSpec(
          dtype,
          shape?.map((size, axis) => (size < 0 ? ((accepted as number[] | undefined)?.[axis] ?? 1) : size)) ?? [1],
        );
      }
      case 'list':
        if (known?.step(0) === known?.step(-1)) madeUp.push(`the length of ${formatPath(steps)}`);
        return itemsAt(known).map((_, index) => inner(type.element, index));
      case 'tuple':
        return type.elements.map(inner);
      case 'namedtuple':
        return Object.fromEntries(
          type.fields.map(({ name, type }, index) => [
            name,
            exampleAt(type, fieldAt(known, name, index), [...steps, name]),
          ]),
        );
      case 'dict': {
        const keys = keysAt(known);
        if (!keys) guesses.push(`the keys of ${formatPath(steps)}`);
        const anyKey = { str: 'key', int: '0', float: '0', bool: 'false' }[type.key.kind as string];
        return Object.fromEntries((keys ?? (anyKey ? [anyKey] : [])).map((key) => [key, inner(type.value, key)]));
      }
      case 'union':
        return exampleAt(likeliestMember(type.members, accepted, known), known, steps);
      case 'enum':
        madeUp.push(formatPath(steps));
        return type.members[0];
      case 'optional':
      case 'any':
        madeUp.push(formatPath(steps));
        return null;
      case 'none':
        return null;
      case 'class':
      case 'future':
      case 'unsupported':
        guesses.push(formatPath(steps));
        return null;
      default:
        if (accepted === undefined) madeUp.push(formatPath(steps));
        return accepted ?? PLAIN[type.kind];
    }
  }

  const { parameters } = method.signature;
  const known = matchFactsOf(method);
  const needed = parameters.slice(0, parameters.findLastIndex((each) => !('default' in each)) + 1);
  return { args: needed.map(({ name, type }) => exampleAt(type, known.step(name), [name])), guesses, madeUp };
}

/** An example's value as JavaScript source. */
export function sourceOf(value: unknown): string {
  if (value instanceof TensorSpec) {
    const { Data, width } = DTYPE_INFO[value.dtype];
    const data = `new ${(Data as unknown as { name: string }).name}(${elementCount(value.shape) * width})`;
    return `tensor(${data}, ${formatShape(value.shape)}, "${value.dtype}")`;
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (Array.isArray(value)) return `[${value.map(sourceOf).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? literal(value) : String(value);
  const members = Object.entries(value).map(([key, item]) => `${propertyKey(key)}: ${sourceOf(item)}`);
  return members.length > 0 ? `{ ${members.join(', ')} }` : '{}';
}
