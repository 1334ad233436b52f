// Numbers as tables write them. A point or a comma before exactly three digits may mark decimals or thousands.

/** Its message follows the name of the column. */
export class CellError extends Error {}

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const MAY_BE_THOUSANDS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const WORDS = new Map<string, unknown>([
  ['true', true],
  ['false', false],
  ['nan', NaN],
  ['inf', Infinity],
  ['-inf', -Infinity],
  ['infinity', Infinity],
  ['-infinity', -Infinity],
]);

/** Takes either mark for the decimal one. Undefined for text that is no number. */
export function numberIn(cell: string): unknown {
  const plain = cell.trim().replace(',', '.');
  if (!DECIMAL.test(plain)) return WORDS.get(plain.toLowerCase());
  const number = Number(plain);
  const needsBigInt = !Number.isSafeInteger(number) && Math.abs(number) <= 2 ** 64 && /^[+-]?\d+$/.test(plain);
  return needsBigInt ? BigInt(plain) : number;
}

const markIn = (cell: string) => /[.,]/.exec(cell)?.[0];

/** Reads the numbers of one table, and learns its decimal mark from those that leave no doubt. */
export class NumberReader {
  readonly #marksSeen = new Set<string>();
  readonly #customaryMark: string;

  /** Semicolons divide the cells where the comma is taken for decimals. */
  constructor(delimiter: string) {
    this.#customaryMark = delimiter === ';' ? ',' : '.';
  }

  learnFrom(cell: string): void {
    const mark = markIn(cell);
    if (!mark || this.#marksSeen.has(mark) || MAY_BE_THOUSANDS.test(cell.trim())) return;
    if (numberIn(cell) !== undefined) this.#marksSeen.add(mark);
  }

  /** Like `numberIn`, but refuses a number whose mark may be one of thousands. */
  read(cell: string): unknown {
    const text = cell.trim();
    if (!MAY_BE_THOUSANDS.test(text)) return numberIn(text);
    const mark = markIn(text) as string;
    const marks = this.#marksSeen.size > 0 ? [...this.#marksSeen] : [this.#customaryMark];
    if (marks.every((each) => each === mark)) return numberIn(text);
    throw new CellError(
      `the ${mark === '.' ? 'point' : 'comma'} in ${text} may mark decimals or thousands. Write ${text}0 or ${text.replace(mark, '')}.`,
    );
  }
}
