import { TorchError } from '../../support/errors.js';
import { listNames } from '../../support/text.js';
import {
  covers,
  formatPath,
  type Path,
  PathMatcher,
  type Pattern,
  type PatternStep,
} from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import { resolvePath } from '../../values/schema/type-paths.js';
import { innerTypes, type Type } from '../../values/schema/types.js';
import type { ItemList } from '../../values/tree/value.js';
import { argumentChildren, type Children, places, resultChildren } from '../../values/tree/walk.js';
import type { BatchRule, Settings } from './options.js';
import type { BatchTarget } from './target.js';

type Steps = readonly PatternStep[];

/** A user's rule, with its paths parsed. */
export interface Rule extends Omit<Exclude<BatchRule, string>, 'trimTo' | 'offsetsOf'> {
  trimTo?: Steps;
  offsetsOf?: Steps;
  items?: boolean;
  shared?: boolean;
  /** A sequence carries it from step to step, so it keeps its shape. */
  carried?: boolean;
}

export type RuleMatcher = PathMatcher<Rule> | undefined;

export const NO_RULE: Rule = {};
const CARRIED: Rule = { carried: true };

/** The rule for a value: the inherited rule, overridden in order by the patterns that end at the value's path. */
export function ruleAt(matcher: RuleMatcher, inherited: Rule): Rule {
  if (matcher === undefined || matcher.values.length === 0) return inherited;
  if (inherited === NO_RULE && matcher.values.length === 1) return matcher.values[0] as Rule;
  return Object.assign({}, inherited, ...matcher.values);
}

/** Undefined where a tensor of this rank has no such axis. */
export function axisOf(axis: number, rank: number): number | undefined {
  if (axis >= rank || axis < -rank) return undefined;
  return axis < 0 ? axis + rank : axis;
}

export function isSingleton(type: Type): boolean {
  return type.kind === 'tuple' && type.elements.length === 1;
}

export function canHold(type: Type, kind: Type['kind']): boolean {
  return type.kind === kind || type.kind === 'any' || innerTypes(type).some((inner) => canHold(inner, kind));
}

function ruleError(path: Path, problem: string): TorchError {
  return new TorchError('ERR_TORCH_ARGUMENT', `options.rules: ${path} ${problem}`, { path });
}

function parseRule(signature: Signature, path: Path, given: BatchRule): Pattern<Rule> {
  const resolve = (each: Path, fits?: (type: Type) => boolean) => resolvePath(signature, 'options.rules', each, fits);
  if (given === 'shared') return { steps: resolve(path), value: { shared: true } };
  if (given === 'items') {
    const fits = (type: Type) => type.kind === 'list' || type.kind === 'any' || isSingleton(type);
    return { steps: resolve(path, fits), value: { items: true } };
  }
  const holdsTensor = (type: Type) => canHold(type, 'tensor');
  const steps = resolve(path, holdsTensor);
  const { trimTo, offsetsOf, ...plain } = given;
  const value: Rule = plain;
  if (trimTo !== undefined) value.trimTo = resolve(trimTo, holdsTensor);
  if (offsetsOf !== undefined) value.offsetsOf = resolve(offsetsOf, holdsTensor);
  return { steps, value };
}

function problemWith({ steps, value }: Pattern<Rule>, all: readonly Pattern<Rule>[]): string | undefined {
  const isPadded = (place: Steps) =>
    all.some((other) => other.value.pad !== undefined && (covers(other.steps, place) || covers(place, other.steps)));
  const { axis = 0, pad, padAxis, padSide, trimTo, offsetsOf } = value;
  if (steps[0] === 'result') {
    if ((pad ?? padSide ?? offsetsOf) !== undefined) return 'is a result, which takes axis, trimTo and padAxis only.';
    if (trimTo && !isPadded(trimTo)) return `is trimmed to ${formatPath(trimTo)}, which has no pad rule. Add one.`;
    return undefined;
  }
  if (trimTo) return 'is an argument, and trimTo is for results.';
  if (pad !== undefined && axis === (padAxis ?? 1)) return `would be joined and padded on axis ${axis}. Set padAxis.`;
  if ((padAxis ?? padSide) !== undefined && !isPadded(steps)) return 'has no value to pad with. Add pad.';
  if (!offsetsOf) return undefined;
  if (pad !== undefined) return 'holds offsets, which cannot be padded.';
  const stars = (pattern: Steps) => pattern.filter((step) => step === null).length;
  if (offsetsOf[0] === 'result' || formatPath(offsetsOf) === formatPath(steps) || stars(offsetsOf) > stars(steps)) {
    return `must name one other argument in offsetsOf, and ${formatPath(offsetsOf)} does not.`;
  }
  return undefined;
}

/** A pattern that runs into None, a default or an empty container may well match the next request. */
function mayMatch<Node>(node: Node, children: Children<Node>, steps: Steps): boolean {
  if (steps.length === 0 || node === null) return true;
  const below = children(node);
  if (!below?.length) return below !== undefined || (node as { kind?: string }).kind === 'default';
  const [first = null, ...rest] = steps;
  return below.some(([step, child]) => covers([first], [step]) && mayMatch(child, children, rest));
}

/** The rules of one `batch` or batcher, checked against a signature. */
export class Rules {
  readonly matcher: RuleMatcher;
  readonly offsets: readonly Pattern<Steps>[];
  /** Whether any rule is 'items'. */
  readonly hasItems: boolean;
  readonly resultMatcher: RuleMatcher;
  /**
   * The rule paths that have matched nothing yet. A signature does not name a dict's keys, so a misspelt key shows only
   * against real values.
   */
  #unmatchedArguments: Steps[];
  #unmatchedResults: Steps[];

  constructor({ signature, carried = [] }: BatchTarget, given: Settings['rules']) {
    const patterns = given.map(([path, rule]) => parseRule(signature, path, rule));
    for (const pattern of patterns) {
      const problem = problemWith(pattern, patterns);
      if (problem) throw ruleError(formatPath(pattern.steps), problem);
    }
    const carryPatterns = carried
      .flatMap(({ to, from }) => (from ? [to, from] : [to]))
      .map((steps) => ({ steps, value: CARRIED }));
    this.matcher =
      patterns.length + carryPatterns.length > 0 ? new PathMatcher([...patterns, ...carryPatterns]) : undefined;
    this.resultMatcher = this.matcher?.step('result');
    this.hasItems = patterns.some(({ value }) => value.items);
    this.offsets = patterns.flatMap(({ steps, value }) => (value.offsetsOf ? [{ steps, value: value.offsetsOf }] : []));
    const named = patterns.flatMap(({ steps, value }) => [steps, value.trimTo ?? [], value.offsetsOf ?? []]);
    const deep = named.filter((steps) => steps.length > 1);
    this.#unmatchedArguments = deep.filter(([first]) => first !== 'result');
    this.#unmatchedResults = deep.filter(([first]) => first === 'result');
  }

  /** Throws for a rule that has matched neither these requests nor earlier ones. */
  assertMatchArguments(roots: readonly ItemList[]): void {
    if (roots.length === 0 || this.#unmatchedArguments.length === 0) return;
    this.#unmatchedArguments = assertAllMatch(this.#unmatchedArguments, roots, argumentChildren);
  }

  assertMatchResult(result: unknown): void {
    if (this.#unmatchedResults.length === 0) return;
    this.#unmatchedResults = assertAllMatch<unknown>(this.#unmatchedResults, [{ result }], resultChildren);
  }
}

function assertAllMatch<Node>(unmatched: readonly Steps[], roots: readonly Node[], children: Children<Node>): Steps[] {
  const missing = unmatched.find((steps) => !roots.some((root) => mayMatch(root, children, steps)));
  if (!missing) return [];
  const leaves = [...places(roots[0] as Node, children)].filter(([, node]) => !children(node));
  const paths = listNames(leaves.map(([steps]) => formatPath(steps)));
  throw ruleError(formatPath(missing), `matches nothing. The paths here are: ${paths}.`);
}
