import { isPlainObject } from '../support/objects.js';
import type { Facts, FactsAt } from '../values/input/tensor-facts.js';
import { PathMatcher, type Pattern, type Step } from '../values/schema/paths.js';
import { Method } from './method.js';

function dictsIn(value: unknown, steps: Step[]): Pattern<Facts>[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => dictsIn(item, [...steps, index]));
  if (!isPlainObject(value)) return [];
  const inner = Object.entries(value).flatMap(([key, item]) => dictsIn(item, [...steps, key]));
  return [{ steps, value: { seenKeys: Object.keys(value) } }, ...inner];
}

/** Everything that is known about a method's arguments and result. */
export function factsOf(method: Method): Pattern<Facts>[] {
  const { facts, example, signature, outline } = Method.invokerOf(method);
  const examples = signature.parameters.flatMap(({ name }, index) => dictsIn(example?.args[index], [name]));
  return [...examples, ...facts, ...dictsIn(outline, ['result'])];
}

export function matchFactsOf(method: Method): PathMatcher<Facts> {
  return new PathMatcher(factsOf(method));
}

/** The keys of the dict that `known` describes, or undefined if they are not fixed. */
export function keysAt(known: FactsAt): string[] | undefined {
  const lists = (known?.values ?? [])
    .map(({ seenKeys, keys }) => seenKeys ?? keys)
    .filter((keys) => keys !== undefined);
  return lists.length > 0 ? [...new Set(lists.flat())] : undefined;
}

/** The facts of each item of a list whose length is fixed, as in a trace. Otherwise one entry, for any item. */
export function itemsAt(known: FactsAt): FactsAt[] {
  const anyItem = known?.step(-1);
  const items: FactsAt[] = [];
  while (known?.step(items.length) !== anyItem) items.push(known?.step(items.length));
  return items.length > 0 ? items : [anyItem];
}

/** Users refer to a NamedTuple's field by name, and the graph by index, so look for both. */
export function fieldAt(known: FactsAt, name: string, index: number): FactsAt {
  return known?.step(name) ?? known?.step(index);
}

/** The keys and items that a method's graph always puts in its result. */
export function outlineFacts(outline: unknown, steps: readonly Step[] = ['result']): Pattern<Facts>[] {
  if (!Array.isArray(outline) && !isPlainObject(outline)) return [{ steps, value: {} }];
  const entries: [Step, unknown][] = Array.isArray(outline) ? [...outline.entries()] : Object.entries(outline);
  const inner = entries.flatMap(([key, item]) => outlineFacts(item, [...steps, key]));
  return [{ steps, value: { keys: Object.keys(outline) } }, ...inner];
}
