import type { Knowledge } from '../values/declarations.js';
import { isPlainObject } from '../values/mismatch.js';
import { formatPath, type PathMatcher, type Pattern, type Step } from '../values/paths.js';
import type { SignatureDescription } from '../values/signature.js';
import { Tensor } from '../values/tensor.js';
import type { Value } from '../values/value.js';

/** What a traced file stores about one method. */
export interface Example {
  args: unknown[];
  /** The string constants of its graph. */
  strings: string[];
}

/** The dtypes, shapes and dict keys that a traced method's example shows. */
export function learnFromExample(signature: SignatureDescription, { args, strings }: Example): Pattern<Knowledge>[] {
  const read = new Set(strings);
  const patterns: Pattern<Knowledge>[] = [];
  const visit = (value: unknown, steps: Step[]): void => {
    if (Tensor.isTensor(value)) {
      patterns.push({ steps, value: { dtype: value.dtype, shape: value.shape, example: true } });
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
