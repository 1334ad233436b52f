import { formatPath, type PatternStep, parsePath, type Step } from '../../values/schema/paths.js';

const BRACKETS = /^(ARGS|KWARGS|RESULT)((?:\[[^[\]]*\])*)$/;

/** Splits `ARGS[2][key]`, `KWARGS[key]` or `RESULT[key][0]` into its leading word and its keys. */
export function tritonSteps(name: string): string[] | undefined {
  const [, root, brackets] = BRACKETS.exec(name) ?? [];
  if (root === undefined) return undefined;
  const keys = brackets ? brackets.slice(1, -1).split('][') : [];
  return [root, ...keys.map((key) => key.replace(/^(["'])(.*)\1$/, '$2'))];
}

/** Parses a name as a path. Undefined if it is not a path, or has a wildcard. */
export function pathSteps(name: string): Step[] | undefined {
  try {
    const steps = parsePath(name);
    return steps.includes(null) ? undefined : (steps as Step[]);
  } catch {
    return undefined;
  }
}

/** The N of `name__N`. */
export function positionOf(name: string): number | undefined {
  const digits = /__(\d+)$/.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** A map key that is the same for equal paths, whether an index is a number or a string. */
export function placeKey(steps: readonly PatternStep[]): string {
  return JSON.stringify(steps.map((step) => (step === null ? null : String(step))));
}

/** A path without its first step where a key follows that: `logits` for `result.logits`. */
export function shortName(steps: readonly PatternStep[]): string {
  const [, key] = steps;
  if (typeof key !== 'string' || key === '') return formatPath(steps);
  return formatPath(steps.slice(1));
}
