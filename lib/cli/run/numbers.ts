// Numbers as tables write them. A point or a comma before exactly three digits may mark decimals or thousands.
import { badInput } from './errors.js';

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

/** Reads a point or a comma as the decimal mark. Undefined for text that is not a number or a boolean. */
export function numberIn(cell: string): unknown {
  const plain = cell.trim().replace(',', '.');
  if (!DECIMAL.test(plain)) return WORDS.get(plain.toLowerCase());
  const number = Number(plain);
  const needsBigInt = !Number.isSafeInteger(number) && Math.abs(number) <= 2 ** 64 && /^[+-]?\d+$/.test(plain);
  return needsBigInt ? BigInt(plain) : number;
}

const markIn = (cell: string) => /[.,]/.exec(cell)?.[0];

/** Reads the numbers of one table, and learns its decimal mark from the numbers that are unambiguous. */
export class NumberReader {
  readonly #marksSeen = new Set<string>();
  readonly #customaryMark: string;

  /** Locales that write a decimal comma use semicolons between cells. */
  constructor(delimiter: string) {
    this.#customaryMark = delimiter === ';' ? ',' : '.';
  }

  learnFrom(cell: string): void {
    const mark = markIn(cell);
    if (!mark || this.#marksSeen.has(mark) || MAY_BE_THOUSANDS.test(cell.trim())) return;
    if (numberIn(cell) !== undefined) this.#marksSeen.add(mark);
  }

  /** Like `numberIn`, but refuses a number whose mark may be a thousands separator. */
  read(cell: string): unknown {
    const text = cell.trim();
    if (!MAY_BE_THOUSANDS.test(text)) return numberIn(text);
    const mark = markIn(text) as string;
    const marks = this.#marksSeen.size > 0 ? [...this.#marksSeen] : [this.#customaryMark];
    if (marks.every((each) => each === mark)) return numberIn(text);
    throw badInput(
      `the ${mark === '.' ? 'point' : 'comma'} in ${text} may mark decimals or thousands. Write ${text}0 or ${text.replace(mark, '')}.`,
    );
  }
}
