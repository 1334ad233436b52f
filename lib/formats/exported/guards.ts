// A guard is a condition on the sizes under which the exported graph is right, such as `x.size(0) % 3 == 0` where the
// model's code branched on that.
import type { ExportedCall } from '../../bridge/descriptions.js';
import { shorten } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { refuse } from '../common/refuse.js';
import type { Tree } from '../pytree/tree-spec.js';
import { applicationOf, compileFormula, type Formula } from './formula.js';
import type { Shapes } from './sizes.js';
import { lastName, operandsOf, parseSyntax, type Syntax } from './syntax.js';

/** What comes after `L`, as `x`, `size` and 0 do in `L['x'].size()[0]`. */
function stepsOf(syntax: Syntax): Step[] | undefined {
  if (syntax.kind !== 'call') return syntax.kind === 'name' && syntax.text === 'L' ? [] : undefined;
  const [inner, ...rest] = syntax.operands;
  const before = inner && ['.', '[]', '()'].includes(syntax.operator) ? stepsOf(inner) : undefined;
  const step = (part: Syntax): Step =>
    part.kind === 'call' ? compileFormula(part, () => undefined)(undefined) : 'text' in part ? part.text : part.value;
  return before && [...before, ...rest.map(step)];
}

/** The leaf that the first steps lead to, and the steps that are left. */
function descend(tree: Tree | undefined, steps: readonly Step[]): [leaf: number, rest: readonly Step[]] | undefined {
  if (!tree || tree.kind === 'leaf') return tree && [tree.index, steps];
  const [step, ...rest] = steps as [Step, ...Step[]];
  const named = tree.steps.indexOf(step);
  return descend(tree.children[named < 0 && tree.kind === 'record' && typeof step === 'number' ? step : named], rest);
}

/** The names are those of the Python function, in which `*parts` and `**named` are one parameter each. */
function findLeaf({ parameters }: ExportedCall, steps: readonly Step[]): ReturnType<typeof descend> {
  const [name, second, ...rest] = steps;
  if (name === 'flat_args' && typeof second === 'number') return [second, rest];
  return (
    descend(parameters, steps) ??
    descend(parameters, typeof second === 'number' ? [`${name}_${second}`, ...rest] : steps.slice(1))
  );
}

type Evaluate = (syntax: Syntax) => number;

/** A value that an expression never falls below while sizes grow from those that `evaluate` uses. NaN if none is known. */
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
 * Whether a guard such as `2 * x != 1` follows from the exporter's assumption that sizes are at least 2. It notes those
 * of its own accord, to rule out broadcasting. One about a bare size comes from a branch in the model.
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
  /** It speaks of something other than the arguments, so it cannot be checked. */
  isForeign = false;
  /** Strides are ours to choose, and follow the example's. */
  #isAboutStrides = false;
  readonly #holds: Formula<Shapes>;
  readonly #isAssumption: boolean;
  readonly #used = new Map<string, { steps: readonly Step[]; value: Formula<Shapes> }>();

  /** `least` has the smallest sizes that the exporter had in mind. Throws a plain Error for anything but arithmetic. */
  constructor(source: string, call: ExportedCall, paths: readonly (readonly Step[])[], least: Shapes) {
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
    this.#isAssumption = followsFromAssumption(syntax, (part) => compile(part)(least));
    this.text = shorten(
      source
        .replace(/\bL\['flat_args'\]\[(\d+)\]/g, (whole, leaf) => formatPath(paths[Number(leaf)] ?? [whole]))
        .replace(/\bL\['(\w+)'\]/g, '$1')
        .replace(/\['([A-Za-z_]\w*)'\]/g, '.$1')
        .replace(/\.size\(\)\[(\d+)\]/g, '.size($1)'),
      400,
    );
  }

  /** Throws unless it holds, or only restates that sizes are at least 2. */
  check(shapes: Shapes): void {
    if (this.isForeign || this.#isAboutStrides || this.#isAssumption || this.#holds(shapes)) return;
    const values = [...this.#used].map(([name, { value }]) => `${name} is ${value(shapes)}`).join(' and ');
    const [first] = this.#used.values();
    throw refuse(
      first ?? { steps: [] },
      `the model was exported only for sizes where ${this.text}, and ${values || 'that never holds'}.`,
    );
  }

  #reference(call: ExportedCall, paths: readonly (readonly Step[])[], steps: readonly Step[]): Formula<Shapes> {
    const [leaf = -1, [question, axis] = []] = findLeaf(call, steps) ?? [];
    const input = call.inputs[leaf];
    const path = paths[leaf] ?? [];
    const use = (suffix: string, value: Formula<Shapes>) => {
      this.#used.set(formatPath(path) + suffix, { steps: path, value });
      return value;
    };
    if (input?.kind === 'integer' && question === undefined) return use('', (shapes) => shapes[leaf]?.[0] as number);
    if (input?.kind === 'fixed' && question === undefined) return () => Number(input.value);
    if (input?.kind === 'tensor' && (question === 'size' || question === 'shape') && typeof axis === 'number') {
      return use(`.size(${axis})`, (shapes) => shapes[leaf]?.at(axis) ?? Number.NaN);
    }
    if (input?.kind === 'tensor' && (question === 'stride' || question === 'storage_offset'))
      this.#isAboutStrides = true;
    else this.isForeign = true;
    return () => Number.NaN;
  }
}
