import type { Knowledge } from '../values/declarations.js';
import { type DType, elementCount } from '../values/dtypes.js';
import { allocate } from '../values/elements.js';
import { isPlainObject } from '../values/mismatch.js';
import { formatPath, type PathMatcher, type Pattern, type Step } from '../values/paths.js';
import type { SignatureDescription } from '../values/signature.js';
import { Tensor } from '../values/tensor.js';
import type { Value } from '../values/value.js';

/** What a traced file stores about one method. */
export interface Example {
  /** With each tensor spelled as its dtype and sizes, as in `float32 2 3`. */
  args: unknown[];
  /** The string constants of its graph. */
  strings: string[];
}

function readLayout(spelled: string): { dtype: DType; shape: number[] } {
  const [dtype, ...sizes] = spelled.split(' ');
  return { dtype: dtype as DType, shape: sizes.map(Number) };
}

/** Arguments like the example's, filled with zeros. */
export function exampleRequest({ args }: Example): unknown[] {
  const build = (value: unknown): unknown => {
    if (typeof value === 'string') {
      const { dtype, shape } = readLayout(value);
      return new Tensor(dtype, shape, allocate(dtype, elementCount(shape)));
    }
    if (Array.isArray(value)) return value.map(build);
    if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, build(item)]));
    return isPlainObject(value)
      ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, build(item)]))
      : value;
  };
  return args.map(build);
}

/** The dtypes, shapes and dict keys that a traced method's example shows. */
export function learnFromExample(signature: SignatureDescription, { args, strings }: Example): Pattern<Knowledge>[] {
  const read = new Set(strings);
  const patterns: Pattern<Knowledge>[] = [];
  const visit = (value: unknown, steps: Step[]): void => {
    if (typeof value === 'string') {
      patterns.push({ steps, value: { ...readLayout(value), example: true } });
    } else if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) visit(item, [...steps, index]);
    } else if (isPlainObject(value)) {
      // A key that the graph never reads need not be given.
      patterns.push({ steps, value: { keys: Object.keys(value).filter((key) => read.has(key)), example: true } });
      for (const [key, item] of Object.entries(value)) visit(item, [...steps, key]);
    }
  };
  for (const [index, { name }] of signature.parameters.entries()) visit(args[index], [name]);
  return patterns;
}

/** A sentence on the first tensor whose rank or dtype is not the example's: the likeliest reason for a failure. */
export function contrastWithExample(value: Value, known: PathMatcher<Knowledge> | undefined, steps: Step[]): string {
  if (!known || typeof value !== 'object' || value === null) return '';
  if (Tensor.isTensor(value)) {
    const example = known.values.find((each) => each.example);
    if (!example?.shape || (example.dtype === value.dtype && example.shape.length === value.shape.length)) return '';
    const traced = `${example.dtype} [${example.shape.join(', ')}]`;
    return `${formatPath(steps)} is ${value.dtype} [${value.shape.join(', ')}], and the model was traced with ${traced}.`;
  }
  if (!('items' in value)) return '';
  for (const [index, item] of value.items.entries()) {
    const step = value.kind === 'dict' ? String(value.keys[index]) : index;
    const contrast = contrastWithExample(item, known.step(step), [...steps, step]);
    if (contrast) return contrast;
  }
  return '';
}
