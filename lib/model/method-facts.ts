import { isPlainObject } from '../values/input/mismatch.js';
import type { Knowledge, TensorDeclaration } from '../values/input/tensor-facts.js';
import { PathMatcher, type Pattern, type Step } from '../values/schema/paths.js';
import { Method } from './method.js';

interface Fact extends Knowledge {
  /** Keys that a dict is seen to have, in an example or in the graph. `keys` are those that it must have. */
  seenKeys?: readonly string[];
}

/** What is known at one place in the arguments or the result, and below it. */
export type Known = PathMatcher<Fact> | undefined;

function dictsIn(value: unknown, steps: Step[]): Pattern<Fact>[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => dictsIn(item, [...steps, index]));
  if (!isPlainObject(value)) return [];
  const inner = Object.entries(value).flatMap(([key, item]) => dictsIn(item, [...steps, key]));
  return [{ steps, value: { seenKeys: Object.keys(value) } }, ...inner];
}

export function factsOf(method: Method): Pattern<Fact>[] {
  const { knowledge, example, signature, native } = Method.invokerOf(method);
  const examples = signature.parameters.flatMap(({ name }, index) => dictsIn(example?.args[index], [name]));
  return [...examples, ...knowledge, ...dictsIn(native.outline, ['result'])];
}

export function knownOf(method: Method): PathMatcher<Fact> {
  return new PathMatcher(factsOf(method));
}

export function tensorAt(known: Known): TensorDeclaration {
  const last = <Key extends keyof TensorDeclaration>(key: Key) => known?.values.findLast((fact) => fact[key])?.[key];
  return { dtype: last('dtype'), shape: last('shape') };
}

/** Every key of the dict at this place, where they are fixed. */
export function keysAt(known: Known): string[] | undefined {
  const lists = (known?.values ?? [])
    .map(({ seenKeys, keys }) => seenKeys ?? keys)
    .filter((keys) => keys !== undefined);
  return lists.length > 0 ? [...new Set(lists.flat())] : undefined;
}

/** What is known of each item of a list: of each of a traced list, whose length is fixed, else of any one. */
export function itemsAt(known: Known): Known[] {
  const anyItem = known?.step(-1);
  const items: Known[] = [];
  while (known?.step(items.length) !== anyItem) items.push(known?.step(items.length));
  return items.length > 0 ? items : [anyItem];
}

/** Declarations name a NamedTuple's field; the graph counts to it. */
export function fieldAt(known: Known, name: string, index: number): Known {
  return known?.step(name) ?? known?.step(index);
}
