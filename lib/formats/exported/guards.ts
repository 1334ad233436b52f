// A guard is a condition on the sizes that must hold for the exported graph to be right. For example, it is `x.size(0)
// % 3 == 0` if the model's code branched on that.
import type { ExportedCall } from '../../bridge/descriptions.js';
import { shorten } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { applicationOf, compileFormula, type Formula } from '../common/formula.js';
import { refuse } from '../common/refuse.js';
import { lastName, operandsOf, parseSyntax, type Syntax } from '../common/syntax.js';
import type { Tree } from '../pytree/tree-spec.js';
import type { Shapes } from './sizes.js';

/** The path in a reference to a local variable: `L['x'].size()[0]` gives `x`, `size`, 0. Undefined for other syntax. */
function stepsOf(syntax: Syntax): Step[] | undefined {
  if (syntax.kind !== 'call') return syntax.kind === 'name' && syntax.text === 'L' ? [] : undefined;
  const [inner, ...rest] = syntax.operands;
  const before = inner && ['.', '[]', '()'].includes(syntax.operator) ? stepsOf(inner) : undefined;
  const step = (part: Syntax): Step =>
    part.kind === 'call' ? compileFormula(part, () => undefined)(undefined) : 'text' in part ? part.text : part.value;
  return before && [...before, ...rest.map(step)];
}

/** Follows `steps` down to a leaf, and returns that leaf's index and the steps that remain. */
function descend(tree: Tree | undefined, steps: readonly Step[]): [leaf: number, rest: readonly Step[]] | undefined {
  if (!tree || tree.kind === 'leaf') return tree && [tree.index, steps];
  const [step, ...rest] = steps as [Step, ...Step[]];
  const named = tree.steps.indexOf(step);
  return descend(tree.children[named < 0 && tree.kind === 'record' && typeof step === 'number' ? step : named], rest);
}

/** A guard uses the Python function's parameter names, where `*args` and `**kwargs` are one parameter each. */
function findLeaf({ parameters }: ExportedCall, steps: readonly Step[]): ReturnType<typeof descend> {
  const [name, second, ...rest] = steps;
  if (name === 'flat_args' && typeof second === 'number') return [second, rest];
  return (
    descend(parameters, steps) ??
    descend(parameters, typeof second === 'number' ? [`${name}_${second}`, ...rest] : steps.slice(1))
  );
}

type Evaluate = (syntax: Syntax) => number;

/** The minimum of an expression over all sizes at or above those that `evaluate` uses. NaN if that is not known. */
function lowerBound(syntax: Syntax, evaluate: Evaluate): number {
  const isConstant = (part: Syntax): boolean =>
    part.kind === 'number' || (part.kind === 'call' && !stepsOf(part) && part.operands.every(isConstant));
  if (isConstant(syntax) || stepsOf(syntax)) return evaluate(syntax);
  const [name, operands = []] = applicationOf(syntax) ?? [];
  const bounds = operands.map((operand) => lowerBound(operand, evaluate));
  const byConstant = operands.length === 2 && isConstant(operands[1] as Syntax);
  const onlyGrows =
    ['+', 'max', 'min', 'sym_max', 'sym_min'].includes(name as string) ||
    (name === '*' && bounds.every((bound) => bound >= 0)) ||
    (name === '-' && byConstant) ||
    ((name === '//' || name === '**') && byConstant && bounds.every((bound) => bound >= 0));
  return onlyGrows && !bounds.some(Number.isNaN) ? evaluate(syntax) : Number.NaN;
}

/**
 * Whether a guard such as `2 * x != 1` follows from the exporter's assumption that sizes are at least 2. The exporter
 * adds such guards by itself, to rule out broadcasting. A guard on a bare size comes from a branch in the model.
 */
function followsFromAssumption(syntax: Syntax, evaluate: Evaluate): boolean {
  const [left, right] = ['!=', '>=', '>'].flatMap((sign) => operandsOf(syntax, sign) ?? []);
  const allowsEqual = operandsOf(syntax, '>=') !== undefined;
  if (!left || stepsOf(left) || right?.kind !== 'number' || right.value > (allowsEqual ? 2 : 1)) return false;
  const least = lowerBound(left, evaluate);
  return least > right.value || (allowsEqual && least === right.value);
}

export class Guard {
  readonly text: string;
  /** The guard refers to something other than the arguments. */
  isUncheckable = false;
  /** A guard on strides is not checked, because the addon lays out each input as its example was. */
  #isAboutStrides = false;
  readonly #holds: Formula<Shapes>;
  readonly #isAssumption: boolean;
  readonly #used = new Map<string, { steps: readonly Step[]; value: Formula<Shapes> }>();

  /** `minimumShapes` has the smallest sizes that the exporter assumed. Throws a plain Error for all but arithmetic. */
  constructor(source: string, call: ExportedCall, paths: readonly (readonly Step[])[], minimumShapes: Shapes) {
    const syntax = parseSyntax(source);
    const compile = (whole: Syntax) =>
      compileFormula<Shapes>(whole, (part) => {
        const steps = stepsOf(part);
        if (steps) return this.#reference(call, paths, steps);
        if (lastName(operandsOf(part, '()')?.[0]) !== 'IsNonOverlappingAndDenseIndicator') return undefined;
        this.#isAboutStrides = true;
        return () => 1;
      });
    this.#holds = compile(syntax);
    this.#isAssumption = followsFromAssumption(syntax, (part) => compile(part)(minimumShapes));
    this.text = shorten(
      source
        .replace(/\bL\['flat_args'\]\[(\d+)\]/g, (whole, leaf) => formatPath(paths[Number(leaf)] ?? [whole]))
        .replace(/\bL\['(\w+)'\]/g, '$1')
        .replace(/\['([A-Za-z_]\w*)'\]/g, '.$1')
        .replace(/\.size\(\)\[(\d+)\]/g, '.size($1)'),
      400,
    );
  }

  /** Throws if the guard fails, unless it cannot be checked or only restates that sizes are at least 2. */
  check(shapes: Shapes): void {
    if (this.isUncheckable || this.#isAboutStrides || this.#isAssumption || this.#holds(shapes)) return;
    const values = [...this.#used].map(([name, { value }]) => `${name} is ${value(shapes)}`).join(' and ');
    const [first] = this.#used.values();
    throw refuse(
      first ?? { steps: [] },
      `the model was exported only for sizes where ${this.text}, and ${values || 'that never holds'}.`,
    );
  }

  #reference(call: ExportedCall, paths: readonly (readonly Step[])[], steps: readonly Step[]): Formula<Shapes> {
    const [leaf = -1, [property, axis] = []] = findLeaf(call, steps) ?? [];
    const input = call.inputs[leaf];
    const path = paths[leaf] ?? [];
    const use = (suffix: string, value: Formula<Shapes>) => {
      this.#used.set(formatPath(path) + suffix, { steps: path, value });
      return value;
    };
    if (input?.kind === 'integer' && property === undefined) return use('', (shapes) => shapes[leaf]?.[0] as number);
    if (input?.kind === 'fixed' && property === undefined) return () => Number(input.value);
    if (input?.kind === 'tensor' && (property === 'size' || property === 'shape') && typeof axis === 'number') {
      return use(`.size(${axis})`, (shapes) => shapes[leaf]?.at(axis) ?? Number.NaN);
    }
    if (input?.kind === 'tensor' && (property === 'stride' || property === 'storage_offset'))
      this.#isAboutStrides = true;
    else this.isUncheckable = true;
    return () => Number.NaN;
  }
}
