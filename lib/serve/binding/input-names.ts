import type { Facts } from '../../values/input/tensor-facts.js';
import { formatPath, PathMatcher, type Pattern, type PatternStep, type Step } from '../../values/schema/paths.js';
import type { Parameter, SignatureDescription } from '../../values/schema/signature.js';
import { alternatives } from '../../values/schema/type-paths.js';
import { type ArgumentPlace, findPlace } from './arguments.js';
import { type Leaf, leavesOf, listedLeaves } from './leaves.js';
import { pathSteps, placeKey, shortName, tritonSteps } from './names.js';

const isKeyed = ({ type }: Parameter) =>
  alternatives(type).some(({ kind }) => kind === 'dict' || kind === 'namedtuple');

/** The names by which clients can reach the places in a method's arguments. */
export class InputNames {
  /** The leaves that metadata lists, by name. */
  readonly listed = new Map<string, Leaf>();
  readonly #leaves: readonly Leaf[];
  /**
   * Two lookups of a leaf's index, since a model may have thousands: by a path inside the leaf, and by its own path.
   */
  readonly #matcher: PathMatcher<number>;
  readonly #indices: ReadonlyMap<string, number>;
  /** The leaves that have a position: those up to and including the first with a wildcard in its path. */
  readonly #positioned: readonly Leaf[];
  /** The only parameter that has keys, if there is just one. Clients may then name its keys without a path. */
  readonly #keyed: Parameter | undefined;

  constructor(
    readonly signature: SignatureDescription,
    known: readonly Pattern<Facts>[],
  ) {
    const { parameters } = signature;
    const keyed = parameters.filter(isKeyed);
    this.#keyed = keyed.length === 1 ? keyed[0] : undefined;
    this.#leaves = leavesOf(parameters, known);
    this.#matcher = new PathMatcher(this.#leaves.map(({ steps }, index) => ({ steps, value: index })));
    this.#indices = new Map(this.#leaves.map(({ steps }, index) => [placeKey(steps), index] as const).reverse());
    for (const leaf of listedLeaves(this.#leaves)) {
      const short = leaf.steps[0] === this.#keyed?.name && shortName(leaf.steps);
      const isFree =
        short && !this.listed.has(short) && !parameters.some((each) => !isKeyed(each) && each.name === short);
      this.listed.set(isFree ? short : formatPath(leaf.steps), leaf);
    }
    const listed = [...this.listed.values()];
    const open = listed.findIndex(({ steps }) => steps.includes(null));
    this.#positioned = open < 0 ? listed : listed.slice(0, open + 1);
  }

  /** Tries the name as a listed name, a path, Triton's brackets and a key. The first that can hold a value wins. */
  byName(name: string): ArgumentPlace | undefined {
    const listed = this.listed.get(name)?.steps;
    const path = pathSteps(name);
    const keyed = this.#keyed?.name;
    const candidates = [
      listed?.includes(null) ? undefined : (listed as Step[] | undefined),
      path,
      this.#fromBrackets(name),
      keyed && path && [keyed, ...path],
      keyed && [keyed, name],
    ];
    return candidates
      .map((steps) => steps && findPlace(this.signature, steps))
      .find((place): place is ArgumentPlace => Boolean(place) && holdsValue(place as ArgumentPlace));
  }

  /** The place of the nth leaf. A list whose length is not known takes all the positions from its own on. */
  byPosition(position: number): ArgumentPlace | undefined {
    const index = Math.min(position, this.#positioned.length - 1);
    const steps = this.#positioned[index]?.steps;
    if (!steps || steps.slice(0, -1).includes(null)) return undefined;
    const place = findPlace(
      this.signature,
      steps.map((step) => step ?? position - index),
    );
    const fits = steps.includes(null) ? typeof place?.steps.at(-1) === 'number' : index === position;
    return fits ? place : undefined;
  }

  /** The leaf that contains the place or, for a whole list, its items. Undefined for a key that a trace never reads. */
  leafAt({ steps }: ArgumentPlace): Leaf | undefined {
    const items = this.#indices.get(placeKey([...steps, null])) ?? Infinity;
    return this.#leaves[Math.min(items, ...this.#matcher.covering(steps))];
  }

  /** The names of the leaves that are required and are not among the places. */
  missing(places: readonly ArgumentPlace[]): string[] {
    const given = new Set<Leaf | undefined>();
    for (const { steps } of places) for (const index of this.#matcher.covering(steps)) given.add(this.#leaves[index]);
    const names: string[] = [];
    for (const [name, leaf] of this.listed) if (!leaf.optional && !given.has(leaf)) names.push(name);
    return names;
  }

  /**
   * The path of a name that the model itself has. A name that could only be an unknown key of a dict does not count.
   */
  meaningOf(name: string): readonly PatternStep[] | undefined {
    const steps = this.listed.get(name)?.steps ?? this.#fromBrackets(name) ?? pathSteps(name);
    return this.signature.parameters.some((each) => each.name === steps?.[0]) ? steps : undefined;
  }

  /** The parameter whose name differs from this one only in case or by a `__N` suffix. */
  lookalikeOf(name: string): string | undefined {
    if (this.meaningOf(name)) return undefined;
    const stem = name.replace(/__\d+$/, '').toLowerCase();
    // INPUT__n is Triton's word for any input.
    if (name.startsWith('INPUT__')) return undefined;
    return this.signature.parameters.find((each) => each.name.toLowerCase() === stem)?.name;
  }

  #fromBrackets(name: string): Step[] | undefined {
    const [root, first, ...rest] = tritonSteps(name) ?? [];
    if (first === undefined || root === 'RESULT') return undefined;
    const parameter = root === 'KWARGS' ? first : /^\d+$/.test(first) && this.signature.parameters[Number(first)]?.name;
    return parameter ? [parameter, ...rest] : undefined;
  }
}

function holdsValue({ type }: ArgumentPlace): boolean {
  return alternatives(type).some(({ kind }) => kind !== 'dict' && kind !== 'tuple' && kind !== 'namedtuple');
}
