import { compileFormula, type Formula, type Rule } from '../../common/formula.js';
import { lastName, operandsOf, parseSyntax, type Syntax } from '../../common/syntax.js';

/** The sizes known so far, by their names in the generated code. */
export type Sizes = ReadonlyMap<string, number>;

export type Expression = Formula<Sizes>;

/** The C++ that Inductor uses for sizes. It has its own table because `%` differs from Python's for negative numbers. */
const RULES = new Map<string, Rule>([
  ['+', (a, b) => a + b],
  ['-', (a, b) => a - b],
  ['*', (a, b) => a * b],
  ['/', (a, b) => a / b],
  ['%', (a, b) => a % b],
  ['int64_t', Math.trunc],
  ['double', (a) => a],
  ['floor', Math.floor],
  ['ceil', Math.ceil],
  ['max', Math.max],
  ['min', Math.min],
  ['div_floor_integer', (a, b) => Math.floor(a / b)],
  ['div_mod', (a, b) => a - b * Math.floor(a / b)],
]);

/** Reads a variable, such as `s0` or `arg0_1_size[1]`. */
function variable(part: Syntax): Expression | undefined {
  const [array, index] = operandsOf(part, '[]') ?? [];
  const name = part.kind === 'name' ? part.text : index?.kind === 'number' && `${lastName(array)}[${index.value}]`;
  return name ? (sizes) => sizes.get(name) ?? Number.NaN : undefined;
}

/** Reads a comma-separated list of sizes. Throws a plain Error for anything but arithmetic. */
export function parseExpressions(source: string): Expression[] {
  // With casts written as calls, and without namespaces or the L of `2L`, this C++ has Python's syntax.
  const python = source.replace(/static_cast<(\w+)>|\b(?:std|c10)::|(?<=\b\d+)L+\b/g, '$1');
  try {
    const items = operandsOf(parseSyntax(`[${python}]`), 'list') as Syntax[];
    return items.map((item) => compileFormula(item, variable, RULES));
  } catch (cause) {
    throw new Error(`the size ${source.slice(0, 200)} is not understood`, { cause });
  }
}

export function parseExpression(source: string): Expression {
  return parseExpressions(`(${source})`)[0] as Expression;
}
