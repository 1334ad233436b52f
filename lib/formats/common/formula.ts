import { lastName, operandsOf, type Syntax } from './syntax.js';

/** Evaluates an expression. True is 1 and false is 0. The result is NaN if the expression uses an unknown variable. */
export type Formula<Known> = (known: Known) => number;

export type Rule = (...operands: number[]) => number;

const floorDivide: Rule = (a, b) => Math.floor(a / b);
const modulo: Rule = (a, b) => a - b * Math.floor(a / b);
const bitwise =
  (combine: (a: bigint, b: bigint) => bigint): Rule =>
  (a, b) =>
    Number.isInteger(a) && Number.isInteger(b) ? Number(combine(BigInt(a), BigInt(b))) : Number.NaN;

/** Python rounds half to even. */
function round(value: number, digits = 0): number {
  const scaled = value * 10 ** digits;
  const nearest = Math.round(scaled);
  return (nearest - scaled === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest) / 10 ** digits;
}

/** Each operation, under its names in Python and in SymPy. */
const PYTHON_AND_SYMPY: readonly (readonly [string, Rule])[] = [
  ['+ Add', (...terms) => terms.reduce((sum, term) => sum + term, 0)],
  ['* Mul', (...factors) => factors.reduce((product, factor) => product * factor, 1)],
  ['-', (a, b) => a - b],
  ['/ Rational IntTrueDiv FloatTrueDiv', (a, b) => a / b],
  ['// FloorDiv CleanDiv', floorDivide],
  ['CeilDiv', (a, b) => Math.ceil(a / b)],
  ['% Mod PythonMod', modulo],
  ['ModularIndexing', (a, b, c) => modulo(floorDivide(a, b), c)],
  ['** Pow PowByNatural FloatPow', (a, b) => a ** b],
  ['<<', (a, b) => a * 2 ** b],
  ['>>', (a, b) => floorDivide(a, 2 ** b)],
  ['&', bitwise((a, b) => a & b)],
  ['|', bitwise((a, b) => a | b)],
  ['^', bitwise((a, b) => a ^ b)],
  ['== Eq Equality', (a, b) => Number(a === b)],
  ['!= Ne Unequality', (a, b) => Number(a !== b)],
  ['<', (a, b) => Number(a < b)],
  ['<=', (a, b) => Number(a <= b)],
  ['>', (a, b) => Number(a > b)],
  ['>=', (a, b) => Number(a >= b)],
  ['and And', (...all) => Number(all.every(Boolean))],
  ['or Or', (...any) => Number(any.some(Boolean))],
  ['not Not sym_not', (a) => Number(!a)],
  ['if Where sym_ite', (condition, a, b) => (condition ? a : b)],
  ['max Max sym_max', Math.max],
  ['min Min sym_min', Math.min],
  ['abs Abs', Math.abs],
  ['floor FloorToInt', Math.floor],
  ['ceil ceiling CeilToInt', Math.ceil],
  ['trunc int sym_int TruncToInt TruncToFloat', Math.trunc],
  ['round RoundToInt RoundDecimal', round],
  ['sqrt _sym_sqrt sym_sqrt OpaqueUnaryFn_sqrt', Math.sqrt],
  ['log2 OpaqueUnaryFn_log2', Math.log2],
  ['isnan', (a) => Number(Number.isNaN(a))],
  ['Integer Float Identity float sym_float ToFloat cast_symbool_to_symint_guardless', (a) => a],
];

const RULES = new Map(PYTHON_AND_SYMPY.flatMap(([names, rule]) => names.split(' ').map((name) => [name, rule])));
const CONSTANTS = new Map(Object.entries({ True: 1, true: 1, False: 0, false: 0, inf: Infinity, oo: Infinity }));

/** The name of the function or operator that is applied here, and its operands. */
export function applicationOf(syntax: Syntax): [name: string, operands: readonly Syntax[]] | undefined {
  if (syntax.kind !== 'call') return undefined;
  const [callee, ...operands] = operandsOf(syntax, '()') ?? [];
  return callee ? [lastName(callee) ?? '', operands] : [syntax.operator, syntax.operands];
}

/**
 * Compiles an expression. `variable` is tried first on each subexpression, and returns a formula for those that it
 * recognises. Throws a plain Error for an operation that is not in `rules`.
 */
export function compileFormula<Known>(
  syntax: Syntax,
  variable: (part: Syntax) => Formula<Known> | undefined,
  rules: ReadonlyMap<string, Rule> = RULES,
): Formula<Known> {
  const own = variable(syntax);
  if (own) return own;
  // SymPy puts a float in quotes.
  const quoted = syntax.kind === 'text' && /^-?\d/.test(syntax.text) ? Number(syntax.text) : undefined;
  const constant = syntax.kind === 'number' ? syntax.value : (quoted ?? CONSTANTS.get(lastName(syntax) ?? ''));
  if (constant !== undefined) return () => constant;
  const [name = lastName(syntax) ?? 'text', operands = []] = applicationOf(syntax) ?? [];
  const rule = operands.length > 0 && rules.get(name);
  if (!rule) throw new Error(`${name.slice(0, 40) || 'a call'} is not arithmetic on sizes`);
  const formulas = operands.map((operand) => compileFormula(operand, variable, rules));
  const [first, second, third] = formulas;
  // Most operators take two operands, and a compiled package evaluates formulas in every call.
  if (first && second && !third) return (known) => rule(first(known), second(known));
  return (known) => rule(...formulas.map((formula) => formula(known)));
}
