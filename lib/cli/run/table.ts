// CSV and TSV with a header: one request a row.
import { isUtf8 } from 'node:buffer';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { say } from '../../install/progress.js';
import { ArgumentBuilder, type ArgumentPlace } from '../../serve/binding/arguments.js';
import { TorchError } from '../../support/errors.js';
import { listNames, messageOf, plural } from '../../support/text.js';
import { printable } from '../output.js';
import { asRow, numbersIn, valueIn } from './cells.js';
import { badInput } from './errors.js';
import { asArgumentErrors, type NamedInputs } from './named-inputs.js';
import { NumberReader, numberIn } from './numbers.js';

type Row = { line: number; kept?: Record<string, unknown> } & ({ request: unknown[] } | { error: TorchError });

interface Header {
  /** Counted from 1. */
  readonly line: number;
  readonly delimiter: string;
  /** A space follows each delimiter, and does not belong to the cell. */
  readonly isSpaced: boolean;
  readonly columns: readonly string[];
  /** The lines below the header that were read in the search for it. */
  readonly below: readonly string[];
  /** The columns together form a row of the method's only tensor. */
  readonly isMatrix: boolean;
}

const DELIMITERS = [',', '\t', ';', '|'];
const MAX_ROW_BYTES = 2 ** 26;
/** After this many extra cells, the rest of a row is read as one. MAX_ROW_BYTES does not count empty cells. */
const MAX_SURPLUS_CELLS = 2 ** 16;
/** `relax_quotes` allows a quote inside an unquoted cell, as in 5" for inches. */
const DIALECT = { relax_column_count: true, relax_quotes: true, record_delimiter: ['\r\n', '\n', '\r'] };

/** The cells of the text's first row, or none if that row cannot be parsed. */
function cellsIn(text: string, delimiter: string): string[] {
  try {
    return (parseAll(text, { ...DIALECT, delimiter, to: 1, trim: delimiter !== '\t' })[0] ?? []).map((cell) =>
      cell.trim(),
    );
  } catch {
    return [];
  }
}

function looksNumeric(cell: string): boolean {
  return numberIn(cell) !== undefined;
}

/**
 * The header is the first line that names an input. If the method takes one tensor, or a dict with any keys, the header
 * may instead be the first line of text above a line of numbers. Names in another letter case are tried last.
 */
export function findHeader(head: readonly string[], inputs: NamedInputs): Header | undefined {
  const lines = head.map((text, index) => {
    const [best] = DELIMITERS.map((delimiter) => ({ delimiter, columns: cellsIn(text, delimiter) })).sort(
      (a, b) => b.columns.length - a.columns.length,
    );
    const { delimiter, columns } = best as Pick<Header, 'delimiter' | 'columns'>;
    const isSpaced = text.includes(`${delimiter} `);
    return { line: index + 1, delimiter, columns, isSpaced, below: head.slice(index + 1), isMatrix: false };
  });
  const { listed, signature } = inputs.names;
  // After the first line, a line that holds a number is data, even if it also holds an input's name.
  const mayBeHeader = ({ line, columns }: Header) => line === 1 || !columns.some(looksNumeric);
  const naming = (rename: (columns: readonly string[]) => readonly string[]) =>
    lines.find((each) => mayBeHeader(each) && rename(each.columns).some((name) => inputs.names.meaningOf(name)));
  const named = naming((columns) => columns);
  if (named) return named;
  const standsAboveNumbers = ({ below: rest, delimiter, columns }: Header) => {
    const below = cellsIn(rest.filter((text) => text.trim() !== '').join('\n'), delimiter);
    return (
      !columns.some(looksNumeric) &&
      below.length === columns.length &&
      below.some((cell) => looksNumeric(cell) || cell.startsWith('['))
    );
  };
  const header = lines.find(standsAboveNumbers);
  if ([...listed.values()].some(({ steps }) => steps.includes(null) && steps.length === 2) && header) return header;
  const needed = signature.parameters.filter((each) => !('default' in each));
  // This precedes the match in any letter case, so that columns X, Y and Z are all a row of the tensor x.
  if (header && needed.length === 1 && needed[0]?.type.kind === 'tensor') return { ...header, isMatrix: true };
  return naming((columns) => inputs.inModelsCase(columns));
}

/** Returns a function that turns the cells of a row into arguments. */
function readerOf(name: string, header: Header, inputs: NamedInputs, keep: readonly string[]) {
  const { columns, delimiter, isMatrix } = header;
  const { names } = inputs;
  const lastIndex = new Map(columns.map((column, index) => [column, index]));
  const twice = columns.find((column, index) => column !== '' && lastIndex.get(column) !== index);
  if (twice) throw badInput(`${name} has two columns named ${JSON.stringify(twice)}. Rename one.`);
  const absent = keep.find((column) => !columns.includes(column));
  if (absent !== undefined)
    throw badInput(`--keep: ${name} has no column ${JSON.stringify(absent)}. It has ${listNames(columns)}.`);

  // pandas writes its index under an empty name. A --keep column is an input only if the model itself names it.
  const candidates = [...(isMatrix ? columns : inputs.inModelsCase(columns)).entries()].filter(
    ([index, column]) => column !== '' && (!keep.includes(columns[index] as string) || names.meaningOf(column)),
  );
  const used = isMatrix ? candidates : candidates.filter(([, column]) => inputs.placeOf(column));
  const ignored = isMatrix ? [] : candidates.map(([, column]) => column).filter((column) => !inputs.placeOf(column));
  const numbers = new NumberReader(delimiter);
  const learnFrom = (cells: readonly string[]) => {
    for (const [index] of used) numbers.learnFrom(cells[index] ?? '');
  };
  for (const text of header.below) learnFrom(cellsIn(text, delimiter));
  const inColumn = <T>(column: string, read: () => T): T => {
    try {
      return read();
    } catch (error) {
      throw badInput(`Column ${JSON.stringify(column)}: ${messageOf(error)}`);
    }
  };
  if (isMatrix) {
    const parameter = names.signature.parameters[0]?.name as string;
    say(
      printable(
        `No column is named ${parameter}, so each row of it is: ${listNames(used.map(([, column]) => column))}.`,
      ),
    );
    const rank = inputs.tensorAt([parameter]).shape?.length;
    return (cells: readonly string[]) => {
      learnFrom(cells);
      return [
        asRow(
          used.map(([index, column]) => inColumn(column, () => numbersIn(cells[index] as string, numbers))),
          rank,
        ),
      ];
    };
  }
  const places = used.map(([, column]) => inputs.placeOf(column) as ArgumentPlace);
  const [missing] = names.missing(places);
  if (missing !== undefined)
    throw badInput(`${name} has no column ${JSON.stringify(missing)}. It has ${listNames(columns)}.`);
  if (ignored.length > 0)
    say(printable(`The model has no input for these columns, so they are ignored: ${listNames(ignored)}.`));
  const bound = places.map((place, at) => {
    const mayBeBlank = place.type.kind === 'optional' || (place.steps.length === 1 && names.leafAt(place)?.optional);
    return {
      place,
      mayBeBlank,
      rank: inputs.tensorAt(place.steps).shape?.length,
      source: used[at] as [number, string],
    };
  });
  return (cells: readonly string[]) => {
    learnFrom(cells);
    const builder = new ArgumentBuilder(names.signature);
    for (const {
      place,
      mayBeBlank,
      rank,
      source: [index, column],
    } of bound) {
      const cell = cells[index] as string;
      const blank = place.type.kind === 'optional' ? null : undefined;
      const value =
        cell === '' && mayBeBlank ? blank : inColumn(column, () => valueIn(cell, place.type, rank, numbers));
      asArgumentErrors(() => builder.put(column, place, value));
    }
    return builder.args;
  };
}

function lineBreaksIn(text: string): number {
  let count = 0;
  for (const _ of text.matchAll(/\r\n?|\n/g)) count++;
  return count;
}

/** Collects the rows with `on_record`, because the parser's own stream drops its unread rows when it fails. */
async function* recordsIn(table: AsyncIterable<Buffer>, options: Options): AsyncGenerator<string[], void> {
  const unread: string[][] = [];
  const parser = parse({ ...options, on_record: (record) => void unread.push(record) });
  // Ignored here, because the error also reaches the callback of the write that caused it.
  parser.on('error', () => {});
  async function* after(write: (done: (failure?: Error | null) => void) => void) {
    const failure = await new Promise<Error | null | undefined>(write);
    yield* unread.splice(0);
    if (failure) throw failure;
  }
  for await (const chunk of table) yield* after((done) => parser.write(chunk, done));
  yield* after((done) => parser.end(done));
}

export async function* tableRows(
  name: string,
  table: AsyncIterable<Buffer>,
  header: Header,
  inputs: NamedInputs,
  keep: readonly string[],
): AsyncGenerator<Row, void> {
  const { columns, delimiter, isSpaced } = header;
  const argumentsOf = readerOf(name, header, inputs, keep);
  // Latin-1 preserves every byte, so each row is checked as UTF-8 separately and an invalid byte fails only its row.
  const records = recordsIn(table, {
    ...DIALECT,
    delimiter: isSpaced ? [`${delimiter} `, delimiter] : delimiter,
    encoding: 'latin1',
    max_record_size: MAX_ROW_BYTES,
    ignore_last_delimiters: columns.length + MAX_SURPLUS_CELLS,
  });
  let line = 1;
  try {
    for await (const record of records) {
      const first = line;
      line += 1 + lineBreaksIn(record.join());
      if (first <= header.line || record.every((cell) => cell.trim() === '')) continue;
      const bytes = record.map((cell) => Buffer.from(cell, 'latin1'));
      const cells = bytes.map(String);
      const kept = Object.fromEntries(keep.map((column) => [column, cells[columns.indexOf(column)] ?? null]));
      try {
        if (!bytes.every(isUtf8)) throw badInput('This is not UTF-8 text. Save it as UTF-8.');
        if (cells.length < columns.findLastIndex(Boolean) + 1 || cells.slice(columns.length).some(Boolean)) {
          const over = cells.length === columns.length + MAX_SURPLUS_CELLS ? 'at least ' : '';
          throw badInput(`It has ${over}${plural(cells.length, 'cell')}, and the header has ${columns.length}.`);
        }
        yield { line: first, kept, request: argumentsOf(cells) };
      } catch (error) {
        if (!(error instanceof TorchError)) throw error;
        yield { line: first, kept, error };
      }
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const problem =
      error.code === 'CSV_MAX_RECORD_SIZE'
        ? `this row is over the limit of ${MAX_ROW_BYTES} bytes. Look for a quote that is never closed`
        : error.message;
    yield { line, error: badInput(`The rest of the table cannot be read: ${problem}.`) };
  }
}
