import { PathMatcher, type PatternStep } from '../../values/schema/paths.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { isSingleton } from '../settings/rules.js';
import type { CheckingTarget, Run } from '../settings/target.js';

/** One set of guesses about what a signature leaves open: which lists are batches, and how offsets end. */
export interface Interpretation {
  /** The lists that hold the batch's items, and are concatenated. Every other list is merged position by position. */
  readonly itemLists: PathMatcher<'list' | 'widened'> | undefined;
  /** Whether offsets end with the count of their values. */
  readonly includesLastOffset: boolean;
  /** The copy of the method that takes lists for tuples of one, if this interpretation needs it. */
  readonly widened: Run | undefined;
}

interface ListSite {
  readonly steps: readonly PatternStep[];
  /** A list of numbers is more often a setting than a batch. */
  readonly likelyItems: boolean;
}

const MAX_LIST_CHOICES = 8;
const NUMBER_KINDS: readonly Type['kind'][] = ['int', 'float', 'bool', 'scalar'];

function listSites(declared: Type, steps: readonly PatternStep[]): ListSite[] {
  return alternatives(declared).flatMap((type): ListSite[] => {
    switch (type.kind) {
      case 'any':
        return [{ steps, likelyItems: true }];
      case 'list': {
        const likelyItems = !NUMBER_KINDS.includes(type.element.kind);
        return [{ steps, likelyItems }, ...listSites(type.element, [...steps, null])];
      }
      case 'dict':
        return listSites(type.value, [...steps, null]);
      case 'tuple':
        return type.elements.flatMap((element, index) => listSites(element, [...steps, index]));
      case 'namedtuple':
        return type.fields.flatMap((field) => listSites(field.type, [...steps, field.name]));
      default:
        return [];
    }
  });
}

/** Sets of lists that might hold items: the likeliest, then all and none, then those that differ in one list. */
function listChoices(sites: readonly ListSite[]): ListSite[][] {
  const likely = sites.map((site) => site.likelyItems);
  const flipped = likely.slice(0, MAX_LIST_CHOICES).map((items, index) => likely.with(index, !items));
  const choices = [likely, sites.map(() => true), sites.map(() => false), ...flipped];
  const distinct = [...new Map(choices.map((choice) => [String(choice), choice])).values()];
  return distinct.slice(0, MAX_LIST_CHOICES).map((choice) => sites.filter((_, index) => choice[index]));
}

/** The interpretations of a method's signature, in the order in which to try them. */
export function interpretationsOf(target: CheckingTarget): Interpretation[] {
  const { parameters } = target.signature;
  const lists = listChoices(parameters.flatMap(({ name, type }) => listSites(type, [name])));
  const widening = parameters.some(({ type }) => isSingleton(type)) ? target.widen() : undefined;
  return (widening ? [widening, undefined] : [undefined]).flatMap((widened) =>
    lists.flatMap((sites) => {
      const patterns = [
        ...(widened?.positions ?? []).map((at) => ({ steps: [parameters[at]?.name ?? ''], value: 'widened' as const })),
        ...sites.map(({ steps }) => ({ steps, value: 'list' as const })),
      ];
      const itemLists = patterns.length > 0 ? new PathMatcher<'list' | 'widened'>(patterns) : undefined;
      return [true, false].map((includesLastOffset) => ({ itemLists, includesLastOffset, widened: widened?.run }));
    }),
  );
}
