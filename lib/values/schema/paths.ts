import { TorchError } from '../../support/errors.js';
import { MAX_PATH_LENGTH } from '../../support/limits.js';
import { getOrInsert } from '../../support/objects.js';

/** A place in the arguments or the result, as in `inputs[0].image` or `result["odd key"]`. `*` is any one step. */
export type Path = string;

/** A key or an index. Steps are compared as strings, as JavaScript's property keys are. */
export type Step = string | number;

/** A step of a pattern: null is `*`. */
export type PatternStep = Step | null;

const NAME = /[\p{ID_Start}_$][\p{ID_Continue}$]*/u.source;
const IDENTIFIER = new RegExp(`^${NAME}$`, 'u');
const NEXT_STEP = new RegExp(
  String.raw`(?:^|(?<!^)\.)(?:(?<name>${NAME}|(?<=\.)\d+)|\*)|(?<!^)\[\s*(?:(?<number>-?\d+(?:\.\d+)?)|(?<double>"(?:[^"\\]|\\.)*")|'(?<single>(?:[^'\\]|\\.)*)'|\*)\s*\]`,
  'uy',
);

export function formatPath(steps: readonly PatternStep[]): Path {
  return steps
    .map((step, index) => {
      if (index === 0) return step ?? '*';
      if (typeof step !== 'string') return `[${step ?? '*'}]`;
      return IDENTIFIER.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
    })
    .join('');
}

export function parsePath(path: Path): PatternStep[] {
  if (path.length > MAX_PATH_LENGTH) {
    const start = JSON.stringify(path.slice(0, 60));
    throw new TorchError('ERR_TORCH_ARGUMENT', `A path is limited to ${MAX_PATH_LENGTH} characters: ${start}…`);
  }
  const steps: PatternStep[] = [];
  let position = 0;
  do {
    NEXT_STEP.lastIndex = position;
    const groups = NEXT_STEP.exec(path)?.groups;
    const step = groups && readStep(groups);
    if (step === undefined) {
      throw new TorchError(
        'ERR_TORCH_ARGUMENT',
        `${JSON.stringify(path.slice(0, 200))} is not a path: it breaks at character ${position + 1}. ` +
          'Write it as in inputs[0].image, x["odd key"] or result[*].',
      );
    }
    steps.push(step);
    position = NEXT_STEP.lastIndex;
  } while (position < path.length);
  return steps;
}

function readStep({ name, number, double, single }: Record<string, string | undefined>): PatternStep | undefined {
  if (number !== undefined) return String(Number(number)) === number ? Number(number) : number;
  if (single !== undefined) return single.replace(/\\(.)/gu, '$1');
  if (double === undefined) return name ?? null;
  try {
    return JSON.parse(double) as string;
  } catch {
    return undefined;
  }
}

export interface Pattern<T> {
  readonly steps: readonly PatternStep[];
  readonly value: T;
}

/** A trie of path patterns. Call `step` while descending into a value, and read the matches from `values`. */
export class PathMatcher<T> {
  /** The values of the patterns that end here, in the order given. */
  readonly values: readonly T[];
  /** For each step that a pattern names, the remaining patterns. They become a child matcher on first use. */
  readonly #named: Map<string, Pattern<T>[] | PathMatcher<T>>;
  readonly #others: PathMatcher<T> | undefined;

  constructor(patterns: readonly Pattern<T>[]) {
    this.values = patterns.filter(({ steps }) => steps.length === 0).map(({ value }) => value);
    const [named, afterWildcard] = [new Map<string, Pattern<T>[]>(), [] as Pattern<T>[]];
    for (const { steps, value } of patterns) {
      if (steps.length === 0) continue;
      const rest = { steps: steps.slice(1), value };
      if (steps[0] === null) for (const group of [afterWildcard, ...named.values()]) group.push(rest);
      else getOrInsert(named, String(steps[0]), () => [...afterWildcard]).push(rest);
    }
    this.#named = named;
    this.#others = afterWildcard.length > 0 ? new PathMatcher(afterWildcard) : undefined;
  }

  /** Undefined if no pattern continues with this step. A wildcard step matches only a wildcard in a pattern. */
  step(step: PatternStep): PathMatcher<T> | undefined {
    if (step === null) return this.#others;
    const name = String(step);
    const next = this.#named.get(name);
    if (!Array.isArray(next)) return next ?? this.#others;
    const matcher = new PathMatcher(next);
    this.#named.set(name, matcher);
    return matcher;
  }

  /** The values of the patterns that match this path or a prefix of it, the shortest first. */
  covering(steps: readonly Step[]): readonly T[] {
    let [found, at]: [readonly T[], PathMatcher<T> | undefined] = [this.values, this];
    for (const step of steps) {
      at = at?.step(step);
      if (at) found = found.concat(at.values);
    }
    return found;
  }
}

/** Whether a pattern matches a path or a prefix of it. A wildcard on either side matches any step. */
export function covers(pattern: readonly PatternStep[], place: readonly PatternStep[]): boolean {
  const agrees = (step: PatternStep, other: PatternStep | undefined) =>
    step === null || other === null || String(step) === String(other);
  return pattern.length <= place.length && pattern.every((step, index) => agrees(step, place[index]));
}

/** Like `covers`, but a wildcard in `steps` matches only a wildcard in the pattern. */
export function startsWith(steps: readonly PatternStep[], pattern: readonly PatternStep[]): boolean {
  return covers(pattern, steps) && pattern.every((step, index) => step === null || steps[index] !== null);
}
