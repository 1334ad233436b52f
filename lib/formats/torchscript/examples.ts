import type { Example } from '../../bridge/descriptions.js';
import { isPlainObject } from '../../support/objects.js';
import { formatShape, shorten } from '../../support/text.js';
import type { Facts } from '../../values/input/tensor-facts.js';
import { formatPath, type PathMatcher, type Pattern, type Step } from '../../values/schema/paths.js';
import type { SignatureDescription } from '../../values/schema/signature.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import { readLayout } from '../common/example-request.js';

/** Callers can pass any number of distinct keys, so the warnings about ignored keys are limited. */
const MAX_IGNORED_KEYS = 32;
const ignoredKeys = new WeakMap<Example, Set<string>>();

function warnOfIgnoredKey(example: Example, steps: Step[]): void {
  const warned = ignoredKeys.get(example) ?? new Set();
  const path = shorten(formatPath(steps), 200);
  if (warned.has(path) || warned.size >= MAX_IGNORED_KEYS) return;
  ignoredKeys.set(example, warned.add(path));
  process.emitWarning(
    `${path} is ignored: the model was traced without this key, so it answers as if it were not given. ` +
      'If it matters, trace the model again with the key in the example.',
    { code: 'TORCH_IGNORED_KEY' },
  );
}

/** The dtypes, shapes and dict keys that a traced method's example shows. */
export function factsFromExample(signature: SignatureDescription, example: Example): Pattern<Facts>[] {
  const { args, strings } = example;
  const read = new Set(strings);
  const patterns: Pattern<Facts>[] = [];
  const visit = (value: unknown, steps: Step[]): void => {
    if (typeof value === 'string') {
      patterns.push({ steps, value: { ...readLayout(value), example: true } });
    } else if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) visit(item, [...steps, index]);
    } else if (isPlainObject(value)) {
      // A key that the graph never reads need not be given.
      const keys = Object.keys(value).filter((key) => read.has(key));
      const onOtherKey = (key: string) => Object.hasOwn(value, key) || warnOfIgnoredKey(example, [...steps, key]);
      patterns.push({ steps, value: { keys, onOtherKey, example: true } });
      for (const [key, item] of Object.entries(value)) visit(item, [...steps, key]);
    }
  };
  for (const [index, { name }] of signature.parameters.entries()) visit(args[index], [name]);
  return patterns;
}

/** Describes the first tensor whose rank or dtype differs from the example's, the likeliest cause of a failure. */
export function differenceFromExample(value: Value, known: PathMatcher<Facts> | undefined, steps: Step[]): string {
  if (!known || typeof value !== 'object' || value === null) return '';
  if (Tensor.isTensor(value)) {
    const example = known.values.find((each) => each.example);
    if (!example?.shape || (example.dtype === value.dtype && example.shape.length === value.shape.length)) return '';
    const traced = `${example.dtype} ${formatShape(example.shape)}`;
    return `${formatPath(steps)} is ${value.dtype} ${formatShape(value.shape)}, and the model was traced with ${traced}.`;
  }
  if (!('items' in value)) return '';
  for (const [index, item] of value.items.entries()) {
    const step = value.kind === 'dict' ? String(value.keys[index]) : index;
    const difference = differenceFromExample(item, known.step(step), [...steps, step]);
    if (difference) return difference;
  }
  return '';
}
