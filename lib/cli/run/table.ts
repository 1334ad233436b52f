// CSV and TSV with a header: one request a row.
import { isUtf8 } from 'node:buffer';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { say } from '../../install/progress.js';
import { ArgumentBuilder, type Place } from '../../serve/binding/arguments.js';
import { TorchError } from '../../support/errors.js';
import { listNames, messageOf, plural } from '../../support/text.js';
import { printable } from '../output.js';
import { asRow, numbersIn, valueIn } from './cells.js';
import { asArgumentErrors, type NamedInputs } from './named-inputs.js';
import { NumberReader, numberIn } from './numbers.js';

export type Row = { line: number; kept?: Record<string, unknown> } & ({ request: unknown[] } | { error: TorchError });

interface Header {
  /** From 1. */
  readonly line: number;
  readonly delimiter: string;
  /** A space follows each delimiter, and is no part of the cell. */
  readonly isSpaced: boolean;
  readonly columns: readonly string[];
  /** The lines that were read below it to find it. */
  readonly below: readonly string[];
  /** The columns together are the one tensor that the method takes. */
  readonly isMatrix: boolean;
}

const DELIMITERS = [',', '\t', ';', '|'];
const MAX_ROW_BYTES = 2 ** 26;
/** Past these, the rest of a row is one cell. Empty cells have no bytes, so nothing else would bound their memory. */
const MAX_SURPLUS_CELLS = 2 ** 16;
/** A quote for inches, in a cell that is not quoted, is text. */
const DIALECT = { relax_column_count: true, relax_quotes: true, record_delimiter: ['\r\n', '\n', '\r'] };

const invalid = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);

/** Of the first row. */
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

/** The first line that names the inputs; or else, where any names will do, the first that stands above numbers. */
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
  // Further down, a line with a number is a row, whatever else it holds.
  const mayBeHeader = ({ line, columns }: Header) => line === 1 || !columns.some(looksNumeric);
  const naming = (spell: (columns: readonly string[]) => readonly string[]) =>
    lines.find((each) => mayBeHeader(each) && spell(each.columns).some((name) => inputs.names.meaningOf(name)));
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
  // The columns X, Y and Z are a row of the tensor x, and not that tensor and two others.
  if (header && needed.length === 1 && needed[0]?.type.kind === 'tensor') return { ...header, isMatrix: true };
  return naming((columns) => inputs.inModelsCase(columns));
}

/** Turns the cells of a row into arguments. */
function readerOf(name: string, header: Header, inputs: NamedInputs, keep: readonly string[]) {
  const { columns, delimiter, isMatrix } = header;
  const { names } = inputs;
  const lastIndex = new Map(columns.map((column, index) => [column, index]));
  const twice = columns.find((column, index) => column !== '' && lastIndex.get(column) !== index);
  if (twice) throw invalid(`${name} has two columns named ${JSON.stringify(twice)}. Rename one.`);
  const absent = keep.find((column) => !columns.includes(column));
  if (absent !== undefined)
    throw invalid(`--keep: ${name} has no column ${JSON.stringify(absent)}. It has ${listNames(columns)}.`);

  // pandas writes its index under an empty name. A kept column is an input only if the model itself names it.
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
      throw invalid(`Column ${JSON.stringify(column)}: ${messageOf(error)}`);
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
  const places = used.map(([, column]) => inputs.placeOf(column) as Place);
  const [missing] = names.missing(places);
  if (missing !== undefined)
    throw invalid(`${name} has no column ${JSON.stringify(missing)}. It has ${listNames(columns)}.`);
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

async function* withoutBom(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let isFirst = true;
  for await (const chunk of chunks) {
    yield isFirst && chunk.toString('hex', 0, 3) === 'efbbbf' ? chunk.subarray(3) : chunk;
    isFirst = false;
  }
}

/** The rows are gathered here, since the parser's own stream drops those that are unread when it fails. */
async function* recordsIn(table: AsyncIterable<Buffer>, options: Options): AsyncGenerator<string[], void> {
  const unread: string[][] = [];
  const parser = parse({ ...options, on_record: (record) => void unread.push(record) });
  // A failure also reaches the callback of the write that caused it.
  parser.on('error', () => {});
  async function* after(write: (done: (failure?: Error | null) => void) => void) {
    const failure = await new Promise<Error | null | undefined>(write);
    yield* unread.splice(0);
    if (failure) throw failure;
  }
  for await (const chunk of withoutBom(table)) yield* after((done) => parser.write(chunk, done));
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
  // Latin-1 keeps every byte, so that a bad one spoils only its own row.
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
        if (!bytes.every(isUtf8)) throw invalid('This is not UTF-8 text. Save it as UTF-8.');
        if (cells.length < columns.findLastIndex(Boolean) + 1 || cells.slice(columns.length).some(Boolean)) {
          const over = cells.length === columns.length + MAX_SURPLUS_CELLS ? 'at least ' : '';
          throw invalid(`It has ${over}${plural(cells.length, 'cell')}, and the header has ${columns.length}.`);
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
    yield { line, error: invalid(`The rest of the table cannot be read: ${problem}.`) };
  }
}
