// The JSON values of an input: one to a line, one over many lines, or any run of those.
import { isUtf8 } from 'node:buffer';
import { TorchError } from '../../support/errors.js';
import { JsonError, MAX_JSON_VALUES, parseJson } from '../../support/json.js';
import { isBlank, JsonSplitter, type Stretch } from './json-splitter.js';

/** One JSON value of the input, or why that stretch of it is none. */
export type InputLine = { line: number; value: unknown } | { line: number; error: TorchError };

type Text = Pick<Stretch, 'line' | 'bytes'>;

const [NEWLINE, RETURN] = Buffer.from('\n\r');

const WHITE_SPACE = new Set(Buffer.from(' \t\n\r'));

const failure = (line: number, message: string): InputLine => ({
  line,
  error: new TorchError('ERR_TORCH_ARGUMENT', message),
});

/** The lines that are not blank. They stay bytes, so that a bad byte spoils only its own. */
function* linesOf({ line: first, bytes }: Text): Generator<Text, void> {
  let [line, start] = [first, 0];
  for (let at = 0; at <= bytes.length; at++) {
    if (at < bytes.length && bytes[at] !== NEWLINE && bytes[at] !== RETURN) continue;
    const own = bytes.subarray(start, at);
    if (!isBlank(own)) yield { line, bytes: own };
    if (bytes[at] === RETURN && bytes[at + 1] === NEWLINE) at++;
    [line, start] = [line + 1, at + 1];
  }
}

/** An error is placed by the input's own line numbers. */
function parse(text: Text): InputLine {
  const { line, bytes } = text;
  for (const each of isUtf8(bytes) ? [] : linesOf(text)) {
    if (!isUtf8(each.bytes)) return failure(each.line, 'This is not UTF-8 text. Save it as UTF-8.');
  }
  try {
    // The parser counts lines by their line feeds. An error at the very end belongs to the last line with any text.
    return {
      line,
      value: parseJson(
        withoutEnd(bytes)
          .toString()
          .replace(/\r(?!\n)/g, '\n'),
      ),
    };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    const problem = error.message.slice(error.message.indexOf(': ') + 2);
    return failure(line + error.line - 1, `Invalid JSON at column ${error.column}: ${problem}`);
  }
}

/** Up to the last byte that is not white space. */
function withoutEnd(bytes: Buffer): Buffer {
  return bytes.subarray(0, bytes.findLastIndex((byte) => !WHITE_SPACE.has(byte)) + 1);
}

/** At the margin, where a line of JSON Lines is and a line inside a pretty-printed value is not. */
export function isWholeRequest(bytes: Buffer): boolean {
  return /^[[{]/.test(bytes.toString('latin1', 0, 1)) && 'value' in parse({ line: 1, bytes });
}

/** Judged by the second line and the last, if there is more than one. */
function looksLikeJsonLines(text: Text): boolean {
  const [, second] = linesOf(text);
  if (!second) return false;
  const bytes = withoutEnd(text.bytes);
  const last = bytes.subarray(Math.max(bytes.lastIndexOf('\n'), bytes.lastIndexOf('\r')) + 1);
  return isWholeRequest(second.bytes) || isWholeRequest(last);
}

/** Lines that are no value together are JSON Lines whose first was cut short, if the others look so. */
function* valuesIn(stretch: Stretch): Generator<InputLine> {
  // Refused by their count, since to read them could take more memory than there is.
  const whole =
    stretch.values > MAX_JSON_VALUES
      ? failure(stretch.line, `This request is over the limit of ${MAX_JSON_VALUES} JSON values. Save it as .npz.`)
      : parse(stretch);
  if ('error' in whole && looksLikeJsonLines(stretch)) for (const line of linesOf(stretch)) yield parse(line);
  else yield whole;
}

/** Each value is yielded as soon as its last line has come. */
export async function* jsonValues(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputLine, void> {
  const splitter = new JsonSplitter();
  for await (const chunk of chunks) for (const stretch of splitter.feed(chunk)) yield* valuesIn(stretch);
  for (const stretch of splitter.finish()) yield* valuesIn(stretch);
}
