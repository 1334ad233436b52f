import type { ExportedCall, ExportedSize } from '../../bridge/descriptions.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { applicationOf, compileFormula, type Formula } from '../common/formula.js';
import { refuse } from '../common/refuse.js';
import { parseSyntax, type Syntax } from '../common/syntax.js';

/** The sizes of a call, by leaf: a tensor's shape, or an integer argument in a list of one. */
export type Shapes = readonly (readonly number[])[];

type Symbols = ReadonlyMap<string, number>;

interface Expression {
  readonly syntax: Syntax;
  readonly symbols: readonly string[];
  readonly value: Formula<Symbols>;
  /** Set if the whole expression is a single symbol. */
  readonly symbol: string | undefined;
}

/** An axis of a tensor, or an integer argument, that was exported as dynamic. */
interface DynamicSize extends Expression {
  readonly leaf: number;
  readonly axis: number;
  readonly steps: readonly Step[];
  readonly isInteger: boolean;
}

interface Range {
  readonly min: number;
  readonly max: number;
}

const ANY_SIZE: Range = { min: 0, max: Infinity };

/** The exporter reasons as if every dynamic size were at least this, whatever its range. */
const ASSUMED_MINIMUM = 2;

function symbolOf(syntax: Syntax): string | undefined {
  if (syntax.kind === 'name') return syntax.text;
  const [name, [first] = []] = applicationOf(syntax) ?? [];
  return name === 'Symbol' && first?.kind === 'text' ? first.text : undefined;
}

function readExpression(source: string): Expression {
  const syntax = parseSyntax(source);
  const symbols = new Set<string>();
  const value = compileFormula<Symbols>(syntax, (part) => {
    const name = symbolOf(part);
    if (name === undefined) return undefined;
    symbols.add(name);
    return (known) => known.get(name) ?? Number.NaN;
  });
  return { syntax, symbols: [...symbols], value, symbol: symbolOf(syntax) };
}

const nameOf = ({ steps, axis, isInteger }: DynamicSize) => formatPath(steps) + (isInteger ? '' : `.size(${axis})`);
const onAxis = ({ axis, isInteger }: DynamicSize) => (isInteger ? '' : ` on axis ${axis}`);
const formatRange = ({ min, max }: Range) => (max < Infinity ? `${min} to ${max}` : `${min} or more`);

/** The ranges of a program's dynamic sizes, and the ties between them. */
export class DynamicSizes {
  /** The sizes that are a single symbol come first, because the others are computed from those symbols. */
  readonly #dynamics: readonly DynamicSize[];
  readonly #ranges = new Map<string, Range>();
  /** The smallest sizes that the exporter assumed. */
  readonly minimumShapes: Shapes;

  /** Throws a plain Error for an expression that it cannot read. */
  constructor({ inputs, ranges }: ExportedCall, paths: readonly (readonly Step[])[]) {
    const dynamics = inputs.flatMap((input, leaf) => {
      const isInteger = input.kind === 'integer';
      const sizes: readonly ExportedSize[] = isInteger ? [input.size] : input.kind === 'tensor' ? input.sizes : [];
      const steps = paths[leaf] as readonly Step[];
      return sizes.flatMap(({ expression }, axis) =>
        expression === null ? [] : { ...readExpression(expression), leaf, axis, steps, isInteger },
      );
    });
    this.#dynamics = [...dynamics.filter(({ symbol }) => symbol), ...dynamics.filter(({ symbol }) => !symbol)];
    const least = inputs.map((input) =>
      input.kind === 'tensor' ? input.sizes.map(({ example }) => example) : [Number.NaN],
    );
    for (const { leaf, axis, symbols, value } of dynamics) {
      (least[leaf] as number[])[axis] = value(new Map(symbols.map((name) => [name, ASSUMED_MINIMUM])));
    }
    this.minimumShapes = least;
    // The ranges of expressions, such as `s0 + 1`, follow from those of their symbols.
    for (const { expression, min, max } of ranges) {
      const lowest = min ?? -Infinity;
      this.#ranges.set(expression, {
        min: lowest > ASSUMED_MINIMUM ? lowest : Math.min(lowest, 0),
        max: max ?? Infinity,
      });
    }
  }

  /** The largest size that every dynamic first axis allows. */
  get maxRows(): number {
    const firsts = this.#dynamics.filter(({ axis, isInteger }) => axis === 0 && !isInteger);
    return firsts.reduce((least, dynamic) => Math.min(least, this.#rangeOf(dynamic).max), Infinity);
  }

  /** Throws unless the sizes are in range and agree. */
  check(shapes: Shapes): void {
    const symbols = new Map<string, number>();
    for (const dynamic of this.#dynamics) {
      const size = shapes[dynamic.leaf]?.[dynamic.axis] as number;
      const [unknown, another] = dynamic.symbols.filter((name) => !symbols.has(name));
      if (unknown !== undefined) {
        if (another === undefined) this.#solve(dynamic, unknown, size, symbols);
        continue;
      }
      const expected = dynamic.value(symbols);
      if (expected === size) continue;
      const reasons = dynamic.symbols.map((name) => {
        const source = this.#sourceOf(name);
        return `${nameOf(source)}, which is ${shapes[source.leaf]?.[source.axis]}`;
      });
      throw refuse(
        dynamic,
        `expected ${expected}${onAxis(dynamic)}, got ${size}. The model ties it to ${reasons.join(' and ')}.`,
      );
    }
  }

  /** As in `x.size(0): 0 to 8` and `y.size(0) = 2 * x.size(0)`. */
  describe(): string[] {
    return this.#dynamics.map((dynamic) => {
      if (dynamic.symbols.some((name) => this.#sourceOf(name) !== dynamic))
        return `${nameOf(dynamic)} = ${this.#format(dynamic.syntax)}`;
      return `${nameOf(dynamic)}: ${this.#formatAllowed(dynamic)}`;
    });
  }

  #sourceOf(symbol: string): DynamicSize {
    return this.#dynamics.find(({ symbols }) => symbols.includes(symbol)) as DynamicSize;
  }

  #rangeOf({ symbols, value }: DynamicSize): Range {
    const at = (end: keyof Range) =>
      value(new Map(symbols.map((name) => [name, (this.#ranges.get(name) ?? ANY_SIZE)[end]])));
    const [min, max] = [at('min'), at('max')];
    return min <= max ? { min, max } : ANY_SIZE;
  }

  #formatAllowed(dynamic: DynamicSize): string {
    const at = (value: number) => dynamic.value(new Map(dynamic.symbols.map((name) => [name, value])));
    const step = at(1) - at(0);
    const range = this.#rangeOf(dynamic);
    return (
      formatRange({ ...range, min: dynamic.isInteger ? range.min : Math.max(range.min, 0) }) +
      (step > 1 ? `, in steps of ${step}` : '')
    );
  }

  /** Solves `size = a * symbol + b` for the symbol and checks its range. The guards check sizes of any other form. */
  #solve(dynamic: DynamicSize, unknown: string, size: number, symbols: Map<string, number>): void {
    const at = (value: number) => dynamic.value(new Map([...symbols, [unknown, value]]));
    const step = dynamic.symbol ? 1 : at(1) - at(0);
    if (!dynamic.symbol && (step === 0 || at(840) !== at(0) + 840 * step)) return;
    const value = dynamic.symbol ? size : (size - at(0)) / step;
    const { min, max } = this.#ranges.get(unknown) ?? ANY_SIZE;
    if (!Number.isInteger(value) || value < min || value > max) {
      throw refuse(
        dynamic,
        `expected ${this.#formatAllowed(dynamic)}${onAxis(dynamic)}, as the model was exported for, got ${size}.`,
      );
    }
    symbols.set(unknown, value);
  }

  #format(syntax: Syntax): string {
    const symbol = symbolOf(syntax);
    if (symbol !== undefined) {
      const source = this.#sourceOf(symbol);
      return source.symbol ? nameOf(source) : symbol;
    }
    if (syntax.kind !== 'call') return syntax.kind === 'number' ? String(syntax.value) : syntax.text;
    const [name, operands] = applicationOf(syntax) as [string, Syntax[]];
    const parts = operands.map((operand) => this.#format(operand));
    if (name === 'Add') return parts.join(' + ');
    if (name === 'Mul' || name === '*')
      return parts.map((part) => (part.includes(' + ') ? `(${part})` : part)).join(' * ');
    return name === 'Integer' ? parts.join().replace('-1 * ', '-') : `${name}(${parts.join(', ')})`;
  }
}
