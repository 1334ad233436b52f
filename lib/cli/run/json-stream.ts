// The JSON values of an input: one to a line, one over many lines, or any run of those.
import { constants, isUtf8 } from 'node:buffer';
import { TorchError } from '../../support/errors.js';
import { JsonError, parseJson } from '../../support/json.js';

/** One JSON value of the input, or why that stretch of it is none. */
export type InputLine = { line: number; value: unknown } | { line: number; error: TorchError };

const MAX_TEXT_BYTES = constants.MAX_STRING_LENGTH;

const invalid = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);
const tooLong = (line: number) =>
  invalid(`The request at line ${line} is over the limit of ${MAX_TEXT_BYTES} bytes of JSON. Save it as .npz.`);

interface Line {
  number: number;
  bytes: Buffer;
}

/** The lines that are not blank. They stay bytes until they are whole, so that a bad byte spoils only its own. */
async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<Line, void> {
  let unfinished = '';
  let number = 1;
  let afterReturn = false;
  const take = (): Line[] => {
    const line = { number: number++, bytes: Buffer.from(unfinished, 'latin1') };
    const isBlank = /^(\xEF\xBB\xBF)?[ \t]*$/.test(unfinished);
    unfinished = '';
    return isBlank ? [] : [line];
  };
  for await (const chunk of chunks) {
    const text: string = chunk.toString('latin1', afterReturn && chunk[0] === 0x0a ? 1 : 0);
    afterReturn = text.endsWith('\r');
    for (const [index, piece] of text.split(/\r\n?|\n/).entries()) {
      if (index > 0) yield* take();
      if (unfinished.length + piece.length > MAX_TEXT_BYTES) throw tooLong(number);
      unfinished += piece;
    }
  }
  yield* take();
}

/** Reads lines as one JSON value. An error is placed by the input's own line numbers. */
function parse(lines: Line[]): InputLine {
  const lineAt = (index: number) => lines[index]?.number ?? 1;
  const undecodable = lines.find(({ bytes }) => !isUtf8(bytes));
  if (undecodable) return { line: undecodable.number, error: invalid('This is not UTF-8 text. Save it as UTF-8.') };
  try {
    return { line: lineAt(0), value: parseJson(lines.map(({ bytes }) => bytes.toString()).join('\n')) };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    const problem = error.message.slice(error.message.indexOf(': ') + 2);
    return { line: lineAt(error.line - 1), error: invalid(`Invalid JSON at column ${error.column}: ${problem}`) };
  }
}

/** At the margin, where a line of JSON Lines is and a line inside a pretty-printed value is not. */
export function isWholeRequest(bytes: Buffer): boolean {
  return /^[[{]/.test(bytes.toString('latin1', 0, 1)) && 'value' in parse([{ number: 1, bytes }]);
}

const [QUOTE, BACKSLASH] = Buffer.from('"\\');
const STEPS = new Int8Array(256);
for (const opener of Buffer.from('[{')) STEPS[opener] = 1;
for (const closer of Buffer.from(']}')) STEPS[closer] = -1;

/** Reads a line until it ends or until a next value starts. Gives that place, and how deep the brackets are there. */
function scan(bytes: Buffer, from: number, depthBefore: number): { end: number; depth: number } {
  let depth = depthBefore;
  let isClosed = false;
  let isInString = false;
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    if (isInString) {
      if (byte === BACKSLASH) at++;
      else isInString = byte !== QUOTE;
      continue;
    }
    const step = STEPS[byte] as number;
    if (isClosed && step > 0) return { end: at, depth };
    isInString = byte === QUOTE;
    depth += step;
    if (byte > 0x20) isClosed = step < 0 && depth === 0;
  }
  return { end: bytes.length, depth };
}

/** Lines that are no value together are JSON Lines whose first was cut short, if the others look so. */
function* valuesIn(lines: Line[]): Generator<InputLine> {
  const whole = parse(lines);
  const areSeparate = 'error' in whole && [lines[1], lines.at(-1)].some((line) => line && isWholeRequest(line.bytes));
  if (areSeparate) for (const line of lines) yield parse([line]);
  else yield whole;
}

/** Each value is yielded as soon as its last line has come. */
export async function* jsonValues(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputLine, void> {
  let open: Line[] = [];
  let [depth, size] = [0, 0];
  let isLineByLine = false;
  for await (const { number, bytes } of linesOf(chunks)) {
    for (let from = 0; from < bytes.length; ) {
      const found = scan(bytes, from, depth);
      const piece = bytes.subarray(from, found.end);
      [from, depth, size] = [found.end, found.depth, size + piece.length + 1];
      open.push({ number, bytes: piece });
      if (size > MAX_TEXT_BYTES) throw tooLong(open[0]?.number ?? number);
      // Among whole lines, one that stays open was cut short, unless it only opens a pretty-printed value.
      const wasCut = depth > 0 && isLineByLine && open.length === 1 && /[^\s[{]/.test(piece.toString('latin1'));
      if (depth > 0 && !wasCut) continue;
      yield* valuesIn(open);
      isLineByLine = open.length === 1;
      [open, depth, size] = [[], 0, 0];
    }
  }
  if (open.length > 0) yield* valuesIn(open);
}
