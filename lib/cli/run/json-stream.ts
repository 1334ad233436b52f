// The JSON values of an input: JSON Lines, pretty-printed values, or a mix of the two.
import { isUtf8 } from 'node:buffer';
import { decodeText } from '../../support/decode.js';
import { TorchError } from '../../support/errors.js';
import { JsonError, MAX_JSON_VALUES, parseJson } from '../../support/json.js';
import { badInput } from './errors.js';
import { splitJson } from './json-splitter.js';

/** One JSON value of the input, or the error that takes its place. */
export type JsonEntry = { line: number; value: unknown } | { line: number; error: TorchError };

const failure = (line: number, message: string) => ({ line, error: badInput(message) });

/** Each line with its number. Lines stay bytes, so that an invalid byte fails only its own line. */
function* linesOf(bytes: Buffer, firstLine: number): Generator<[Buffer, number], void> {
  let line = firstLine;
  for (const [, text = ''] of bytes.toString('latin1').matchAll(/(.*)(?:\r\n?|\n|$)/g)) {
    if (text.trim() !== '') yield [Buffer.from(text, 'latin1'), line];
    line++;
  }
}

/** Undefined for blank text. An error has the input's own line number. */
function parse(bytes: Buffer, line: number): JsonEntry | undefined {
  try {
    // Without the trailing white space, an unexpected end is reported on the last line that has text.
    const text = decodeText(bytes, 'This').trimEnd();
    return text === '' ? undefined : { line, value: parseJson(text) };
  } catch (error) {
    if (error instanceof JsonError)
      return failure(line + error.line - 1, `Invalid JSON at column ${error.column}: ${error.problem}.`);
    if (!(error instanceof TorchError)) throw error;
    for (const [each, eachLine] of linesOf(bytes, line)) if (!isUtf8(each)) return { line: eachLine, error };
    return { line, error };
  }
}

/** Whether a line is a whole array or object with no indent, as in JSON Lines and not in a pretty-printed value. */
export function isJsonLine(bytes: Buffer): boolean {
  return /^[[{]/.test(bytes.toString('latin1', 0, 1)) && 'value' in (parse(bytes, 1) ?? {});
}

/** Yields each value as soon as its last line has arrived. */
export async function* jsonValues(chunks: AsyncIterable<Buffer>): AsyncGenerator<JsonEntry, void> {
  for await (const { line, values, chunks: parts } of splitJson(chunks)) {
    const bytes = Buffer.concat(parts);
    const entry =
      values > MAX_JSON_VALUES
        ? failure(line, `This request is over the limit of ${MAX_JSON_VALUES} JSON values. Save it as .npz.`)
        : parse(bytes, line);
    // A truncated first line of JSON Lines looks like the start of a long value, and swallows the lines after it.
    const [, second] = entry && 'error' in entry ? linesOf(bytes, line) : [];
    if (second && isJsonLine(second[0])) {
      for (const each of linesOf(bytes, line)) {
        const own = parse(...each);
        if (own) yield own;
      }
    } else if (entry) {
      yield entry;
    }
  }
}
