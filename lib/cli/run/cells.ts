// The text of a table's cell as the value that its place in the arguments takes.
import { parseJson } from '../../support/json.js';
import { describeValue } from '../../values/input/mismatch.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';

/** Its message follows the name of the column. */
export class CellError extends Error {}

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const WORDS = new Map<string, unknown>([
  ['true', true],
  ['false', false],
  ['nan', NaN],
  ['inf', Infinity],
  ['-inf', -Infinity],
  ['infinity', Infinity],
  ['-infinity', -Infinity],
]);

/** Undefined for text that is no number. Where semicolons divide the cells, a comma is the decimal mark. */
export function numberIn(cell: string, delimiter: string): unknown {
  const text = cell.trim();
  const mayBeThousands = delimiter !== ';' && /^[+-]?[1-9]\d{0,2},\d{3}$/.test(text);
  if (mayBeThousands)
    throw new CellError(`the comma in ${text} may mark decimals or thousands. Write it with a point, or without.`);
  const plain = text.replace(',', '.');
  if (!DECIMAL.test(plain)) return WORDS.get(text.toLowerCase());
  const number = Number(plain);
  const needsBigInt = !Number.isSafeInteger(number) && Math.abs(number) <= 2 ** 64 && /^[+-]?\d+$/.test(plain);
  return needsBigInt ? BigInt(plain) : number;
}

/** A number, or a list in JSON. */
export function numbersIn(cell: string, delimiter: string): unknown {
  const value = cell.trimStart().startsWith('[') ? parseJson(cell) : numberIn(cell, delimiter);
  if (value !== undefined) return value;
  throw new CellError(
    cell.trim() === ''
      ? 'it is empty, and the model needs a number.'
      : `expected a number, got ${describeValue(cell)}.`,
  );
}

const depthOf = (value: unknown): number => (Array.isArray(value) ? 1 + depthOf(value[0]) : 0);

/** A cell is one row, so it gets leading axes of one: up to the rank, or one where that is not known. */
export function asRow(value: unknown, rank = depthOf(value) + 1): unknown {
  return depthOf(value) < rank ? asRow([value], rank) : value;
}

const isText = ({ kind }: Type) => kind === 'str' || kind === 'enum' || kind === 'device';

export function valueIn(cell: string, type: Type, rank: number | undefined, delimiter: string): unknown {
  const members = alternatives(type);
  const isTensor = members.some(({ kind }) => kind === 'tensor');
  if (members.some(isText)) return cell;
  // A list of texts is a batch of them, of which a row holds one.
  const takesTexts = members.some((member) => member.kind === 'list' && isText(member.element));
  if (takesTexts && (!isTensor || numberIn(cell, delimiter) === undefined)) return [cell];
  const value = numbersIn(cell, delimiter);
  if (isTensor) return asRow(value, rank);
  if (members.some(({ kind }) => kind === 'bool') && (value === 0 || value === 1)) return value === 1;
  return members.some(({ kind }) => kind === 'list') ? asRow(value, 1) : value;
}
