import type { ExportedCall, ExportedSize } from '../../bridge/descriptions.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { refuse } from '../common/refuse.js';
import { applicationOf, compileFormula, type Formula } from './formula.js';
import { parseSyntax, type Syntax } from './syntax.js';

/** The sizes of a call, by leaf: a tensor's shape, or an integer argument in a list of one. */
export type Shapes = readonly (readonly number[])[];

type Symbols = ReadonlyMap<string, number>;

interface Expression {
  readonly syntax: Syntax;
  readonly symbols: readonly string[];
  readonly value: Formula<Symbols>;
  /** Set where it is one symbol and no more. */
  readonly symbol: string | undefined;
}

/** A size that was exported as dynamic. */
interface Place extends Expression {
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

const nameOf = ({ steps, axis, isInteger }: Place) => formatPath(steps) + (isInteger ? '' : `.size(${axis})`);
const onAxis = ({ axis, isInteger }: Place) => (isInteger ? '' : ` on axis ${axis}`);
const spellRange = ({ min, max }: Range) => (max < Infinity ? `${min} to ${max}` : `${min} or more`);

/** The ranges of a program's dynamic sizes, and the ties between them. */
export class DynamicSizes {
  /** Those that are a bare symbol come first, since the others are worked out from them. */
  readonly #places: readonly Place[];
  readonly #ranges = new Map<string, Range>();
  /** The smallest sizes that the exporter had in mind. */
  readonly least: Shapes;

  /** Throws a plain Error for an expression that it cannot read. */
  constructor({ inputs, ranges }: ExportedCall, paths: readonly (readonly Step[])[]) {
    const places = inputs.flatMap((input, leaf) => {
      const isInteger = input.kind === 'integer';
      const sizes: readonly ExportedSize[] = isInteger ? [input.size] : input.kind === 'tensor' ? input.sizes : [];
      const steps = paths[leaf] as readonly Step[];
      return sizes.flatMap(({ expression }, axis) =>
        expression === null ? [] : { ...readExpression(expression), leaf, axis, steps, isInteger },
      );
    });
    this.#places = [...places.filter(({ symbol }) => symbol), ...places.filter(({ symbol }) => !symbol)];
    const least = inputs.map((input) =>
      input.kind === 'tensor' ? input.sizes.map(({ example }) => example) : [Number.NaN],
    );
    for (const { leaf, axis, symbols, value } of places) {
      (least[leaf] as number[])[axis] = value(new Map(symbols.map((name) => [name, ASSUMED_MINIMUM])));
    }
    this.least = least;
    // The ranges of expressions, such as `s0 + 1`, follow from those of their symbols.
    for (const { expression, min, max } of ranges) {
      const lowest = min ?? -Infinity;
      this.#ranges.set(expression, {
        min: lowest > ASSUMED_MINIMUM ? lowest : Math.min(lowest, 0),
        max: max ?? Infinity,
      });
    }
  }

  /** The longest that a dynamic first axis may be. */
  get maxRows(): number {
    const firsts = this.#places.filter(({ axis, isInteger }) => axis === 0 && !isInteger);
    return firsts.reduce((least, place) => Math.min(least, this.#rangeOf(place).max), Infinity);
  }

  /** Throws unless the sizes are in range and agree. */
  check(shapes: Shapes): void {
    const symbols = new Map<string, number>();
    for (const place of this.#places) {
      const size = shapes[place.leaf]?.[place.axis] as number;
      const [unknown, another] = place.symbols.filter((name) => !symbols.has(name));
      if (unknown !== undefined) {
        if (another === undefined) this.#solve(place, unknown, size, symbols);
        continue;
      }
      const expected = place.value(symbols);
      if (expected === size) continue;
      const reasons = place.symbols.map((name) => {
        const source = this.#sourceOf(name);
        return `${nameOf(source)}, which is ${shapes[source.leaf]?.[source.axis]}`;
      });
      throw refuse(
        place,
        `expected ${expected}${onAxis(place)}, got ${size}. The model ties it to ${reasons.join(' and ')}.`,
      );
    }
  }

  /** As in `x.size(0): 0 to 8` and `y.size(0) = 2 * x.size(0)`. */
  describe(): string[] {
    return this.#places.map((place) => {
      if (place.symbols.some((name) => this.#sourceOf(name) !== place))
        return `${nameOf(place)} = ${this.#spell(place.syntax)}`;
      return `${nameOf(place)}: ${this.#spellChoices(place)}`;
    });
  }

  #sourceOf(symbol: string): Place {
    return this.#places.find(({ symbols }) => symbols.includes(symbol)) as Place;
  }

  #rangeOf({ symbols, value }: Place): Range {
    const at = (end: keyof Range) =>
      value(new Map(symbols.map((name) => [name, (this.#ranges.get(name) ?? ANY_SIZE)[end]])));
    const [min, max] = [at('min'), at('max')];
    return min <= max ? { min, max } : ANY_SIZE;
  }

  #spellChoices(place: Place): string {
    const at = (value: number) => place.value(new Map(place.symbols.map((name) => [name, value])));
    const step = at(1) - at(0);
    const range = this.#rangeOf(place);
    return (
      spellRange({ ...range, min: place.isInteger ? range.min : Math.max(range.min, 0) }) +
      (step > 1 ? `, in steps of ${step}` : '')
    );
  }

  /** A size that is the first to use a symbol is `a * symbol + b`. The guards see to any other form. */
  #solve(place: Place, unknown: string, size: number, symbols: Map<string, number>): void {
    const at = (value: number) => place.value(new Map([...symbols, [unknown, value]]));
    const step = place.symbol ? 1 : at(1) - at(0);
    if (!place.symbol && (step === 0 || at(840) !== at(0) + 840 * step)) return;
    const value = place.symbol ? size : (size - at(0)) / step;
    const { min, max } = this.#ranges.get(unknown) ?? ANY_SIZE;
    if (!Number.isInteger(value) || value < min || value > max) {
      throw refuse(
        place,
        `expected ${this.#spellChoices(place)}${onAxis(place)}, as the model was exported for, got ${size}.`,
      );
    }
    symbols.set(unknown, value);
  }

  #spell(syntax: Syntax): string {
    const symbol = symbolOf(syntax);
    if (symbol !== undefined) {
      const source = this.#sourceOf(symbol);
      return source.symbol ? nameOf(source) : symbol;
    }
    if (syntax.kind !== 'call') return syntax.kind === 'number' ? String(syntax.value) : syntax.text;
    const [name, operands] = applicationOf(syntax) as [string, Syntax[]];
    const parts = operands.map((operand) => this.#spell(operand));
    if (name === 'Add') return parts.join(' + ');
    if (name === 'Mul' || name === '*')
      return parts.map((part) => (part.includes(' + ') ? `(${part})` : part)).join(' * ');
    return name === 'Integer' ? parts.join().replace('-1 * ', '-') : `${name}(${parts.join(', ')})`;
  }
}
