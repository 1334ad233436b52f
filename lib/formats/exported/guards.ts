// A guard is a condition on the sizes under which the exported graph is right, such as `x.size(0) % 3 == 0` where the
// model's code branched on that.
import type { ExportedCall } from '../../bridge/descriptions.js';
import { shorten } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { refuse } from '../common/refuse.js';
import type { Tree } from '../pytree/tree-spec.js';
import { compileFormula, type Formula } from './formula.js';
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

/** `x != 1` or `x >= 2` for some arithmetic `x`. The exporter notes these of its own accord, to rule out broadcasting. */
function rulesOutSmallSize(syntax: Syntax): boolean {
  const [left, right] = ['!=', '>=', '>'].flatMap((sign) => operandsOf(syntax, sign) ?? []);
  const limit = operandsOf(syntax, '>=') ? 2 : 1;
  return left !== undefined && !stepsOf(left) && right?.kind === 'number' && right.value <= limit;
}

export class Guard {
  readonly text: string;
  /** It speaks of something other than the arguments, so it cannot be checked. */
  isForeign = false;
  /** Strides are ours to choose, and follow the example's. */
  #isAboutStrides = false;
  readonly #holds: Formula<Shapes>;
  readonly #mayBeAssumption: boolean;
  readonly #used = new Map<string, { steps: readonly Step[]; value: Formula<Shapes> }>();

  /** Throws a plain Error for anything but arithmetic. */
  constructor(source: string, call: ExportedCall, paths: readonly (readonly Step[])[]) {
    const syntax = parseSyntax(source);
    this.#mayBeAssumption = rulesOutSmallSize(syntax);
    this.#holds = compileFormula<Shapes>(syntax, (part) => {
      const steps = stepsOf(part);
      if (steps) return this.#reference(call, paths, steps);
      if (lastName(operandsOf(part, '()')?.[0]) !== 'IsNonOverlappingAndDenseIndicator') return undefined;
      this.#isAboutStrides = true;
      return () => 1;
    });
    this.text = shorten(
      source
        .replace(/\bL\['flat_args'\]\[(\d+)\]/g, (whole, leaf) => formatPath(paths[Number(leaf)] ?? [whole]))
        .replace(/\bL\['(\w+)'\]/g, '$1')
        .replace(/\['([A-Za-z_]\w*)'\]/g, '.$1')
        .replace(/\.size\(\)\[(\d+)\]/g, '.size($1)'),
      400,
    );
  }

  /** Throws unless it holds. One that may only restate that sizes are at least 2 need only hold for `assumed`. */
  check(shapes: Shapes, assumed: () => Shapes): void {
    if (this.isForeign || this.#isAboutStrides || this.#holds(shapes)) return;
    if (this.#mayBeAssumption && this.#holds(assumed())) return;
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
