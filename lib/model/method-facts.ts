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

/** All that is known of a method's arguments and result. */
export function factsOf(method: Method): Pattern<Facts>[] {
  const { facts, example, signature, outline } = Method.invokerOf(method);
  const examples = signature.parameters.flatMap(({ name }, index) => dictsIn(example?.args[index], [name]));
  return [...examples, ...facts, ...dictsIn(outline, ['result'])];
}

export function matchFactsOf(method: Method): PathMatcher<Facts> {
  return new PathMatcher(factsOf(method));
}

/** Every key of the dict at this place, where they are fixed. */
export function keysAt(known: FactsAt): string[] | undefined {
  const lists = (known?.values ?? [])
    .map(({ seenKeys, keys }) => seenKeys ?? keys)
    .filter((keys) => keys !== undefined);
  return lists.length > 0 ? [...new Set(lists.flat())] : undefined;
}

/** What is known of each item of a list: of each of a traced list, whose length is fixed, else of any one. */
export function itemsAt(known: FactsAt): FactsAt[] {
  const anyItem = known?.step(-1);
  const items: FactsAt[] = [];
  while (known?.step(items.length) !== anyItem) items.push(known?.step(items.length));
  return items.length > 0 ? items : [anyItem];
}

/** Declarations name a NamedTuple's field; the graph counts to it. */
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
