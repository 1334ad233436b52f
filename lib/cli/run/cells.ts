// Converts the text of a table's cell to the type of the argument that its column feeds.
import { parseJson } from '../../support/json.js';
import { describeValue } from '../../values/input/mismatch.js';
import { alternatives } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { badInput } from './errors.js';
import { type NumberReader, numberIn } from './numbers.js';

/** Reads a number or a JSON list. The caller puts the column's name before an error's message. */
export function numbersIn(cell: string, numbers: NumberReader): unknown {
  const value = cell.trimStart().startsWith('[') ? parseJson(cell) : numbers.read(cell);
  if (value !== undefined) return value;
  throw badInput(
    cell.trim() === ''
      ? 'it is empty, and the model needs a number.'
      : `expected a number, got ${describeValue(cell)}.`,
  );
}

const depthOf = (value: unknown): number => (Array.isArray(value) ? 1 + depthOf(value[0]) : 0);

/** A cell is one row of a batch, so it gets leading axes of size 1 up to `rank`, or a single one without a rank. */
export function asRow(value: unknown, rank = depthOf(value) + 1): unknown {
  return depthOf(value) < rank ? asRow([value], rank) : value;
}

const isText = ({ kind }: Type) => kind === 'str' || kind === 'enum' || kind === 'device';

export function valueIn(cell: string, type: Type, rank: number | undefined, numbers: NumberReader): unknown {
  const members = alternatives(type);
  const isTensor = members.some(({ kind }) => kind === 'tensor');
  if (members.some(isText)) return cell;
  // A List[str] argument is a batch of texts, and a row supplies a batch of one.
  const takesTexts = members.some((member) => member.kind === 'list' && isText(member.element));
  if (takesTexts && (!isTensor || numberIn(cell) === undefined)) return [cell];
  const value = numbersIn(cell, numbers);
  if (isTensor) return asRow(value, rank);
  if (members.some(({ kind }) => kind === 'bool') && (value === 0 || value === 1)) return value === 1;
  return members.some(({ kind }) => kind === 'list') ? asRow(value, 1) : value;
}
