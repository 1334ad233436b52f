import { TorchError } from '../../support/errors.js';
import { MAX_PATH_LENGTH } from '../../support/limits.js';

/** A place in the arguments or the result, as in `inputs[0].image` or `result["odd key"]`. `*` is any one step. */
export type Path = string;

/** A key or an index. Steps compare as text, as JavaScript's keys do. */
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

/** Follows a walk through a value, one step at a time, and says which patterns end where the walk stands. */
export class PathMatcher<T> {
  /** The values of the patterns that end here, in the order given. */
  readonly values: readonly T[];
  readonly #named = new Map<string, PathMatcher<T> | undefined>();
  readonly #longer: readonly Pattern<T>[];
  readonly #others: PathMatcher<T> | undefined;

  constructor(patterns: readonly Pattern<T>[]) {
    this.values = patterns.filter(({ steps }) => steps.length === 0).map(({ value }) => value);
    this.#longer = patterns.filter(({ steps }) => steps.length > 0);
    for (const { steps } of this.#longer) if (steps[0] !== null) this.#named.set(String(steps[0]), undefined);
    this.#others = this.#follow(null);
  }

  /** Undefined where no pattern goes on through this step. */
  step(step: Step): PathMatcher<T> | undefined {
    const name = String(step);
    let next = this.#named.get(name);
    if (next !== undefined) return next;
    if (!this.#named.has(name)) return this.#others;
    next = this.#follow(name);
    this.#named.set(name, next);
    return next;
  }

  #follow(name: string | null): PathMatcher<T> | undefined {
    const rest = this.#longer
      .filter(({ steps }) => steps[0] === null || String(steps[0]) === name)
      .map(({ steps, value }) => ({ steps: steps.slice(1), value }));
    return rest.length > 0 ? new PathMatcher(rest) : undefined;
  }
}

/** Whether a pattern names a place or something that holds it. */
export function covers(pattern: readonly PatternStep[], place: readonly PatternStep[]): boolean {
  const agrees = (step: PatternStep, other: PatternStep | undefined) =>
    step === null || other === null || String(step) === String(other);
  return pattern.length <= place.length && pattern.every((step, index) => agrees(step, place[index]));
}

/** Like `covers`, but a wildcard among the steps matches only a wildcard. */
export function startsWith(steps: readonly PatternStep[], pattern: readonly PatternStep[]): boolean {
  return pattern.length <= steps.length && pattern.every((step, at) => step === null || `${step}` === `${steps[at]}`);
}
