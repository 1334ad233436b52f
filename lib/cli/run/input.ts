import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { TorchError } from '../../support/errors.js';
import { JsonError, parseJson } from '../../support/json.js';
import { messageOf } from '../../support/text.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { NPY_MAGIC, parseNpy } from './npy.js';

/** One JSON value of the input, or why that stretch of it is none. */
export type InputLine = { line: number; value: unknown } | { line: number; error: TorchError };

export type Input = { name: string } & ({ array: Tensor } | { entries: AsyncIterable<InputLine> });

type Chunks = AsyncGenerator<Buffer, void>;

const invalid = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);

async function* chunksOf(path: string): Chunks {
  try {
    yield* path === '-' ? process.stdin : createReadStream(path);
  } catch (error) {
    throw invalid(`Cannot read the input ${path}: ${messageOf(error)}`);
  }
}

async function* prepended<T>(first: T[], rest: AsyncIterable<T>): AsyncGenerator<T, void> {
  yield* first;
  yield* rest;
}

/** Windows PowerShell's `>` writes UTF-16. */
async function* fromUtf16(chunks: Chunks, encoding: string): Chunks {
  const decoder = new TextDecoder(encoding);
  for await (const chunk of chunks) yield Buffer.from(decoder.decode(chunk, { stream: true }));
}

interface Line {
  number: number;
  bytes: Buffer;
}

/** The lines that are not blank. They stay bytes until they are whole, so that a bad byte spoils only its own. */
async function* linesOf(chunks: Chunks): AsyncGenerator<Line, void> {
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

const isWholeRequest = (line: Line | undefined) =>
  line !== undefined && /^[[{]/.test(line.bytes.toString('latin1', 0, 1)) && 'value' in parse([line]);

/** One value over many lines is JSON; everything else is JSON Lines. */
async function* entriesOf(lines: AsyncGenerator<Line, void>): AsyncGenerator<InputLine, void> {
  const first = (await lines.next()).value;
  if (!first) return;
  const head = [first];
  const opening = parse(head);
  if ('error' in opening && opening.error.message.endsWith('got the end of the text.')) {
    for await (const line of lines) head.push(line);
    const whole = parse(head);
    const firstLineIsCut = 'error' in whole && [head[1], head.at(-1)].some(isWholeRequest);
    if (!firstLineIsCut) {
      yield whole;
      return;
    }
  }
  yield opening;
  for await (const line of prepended(head.slice(1), lines)) yield parse([line]);
}

/** Opens a file, or standard input for `-`, and tells by its first bytes what it is. */
export async function openInput(path: string): Promise<Input> {
  const name = path === '-' ? 'standard input' : path;
  const rest = chunksOf(path);
  let head = Buffer.alloc(0);
  // A short first line must not wait for a second: the writer may be waiting for its answer.
  while (head.length < NPY_MAGIC.length && !head.includes('\n')) {
    const { value } = await rest.next();
    if (!value) break;
    head = Buffer.concat([head, value]);
  }
  const chunks = prepended([head], rest);
  if (head.indexOf(NPY_MAGIC) === 0) return { name, array: parseNpy(await buffer(chunks), name) };

  const start = head.toString('hex', 0, 2);
  const packed = { '504b': 'a zip archive, such as an .npz', '1f8b': 'gzipped' }[start];
  if (packed) throw invalid(`${name} is ${packed}. Unpack it: the input is JSON, JSON Lines or .npy.`);
  const utf16 = { fffe: 'utf-16le', feff: 'utf-16be' }[start];
  const lines = linesOf(utf16 ? fromUtf16(chunks, utf16) : chunks);
  return { name, entries: entriesOf(lines) };
}
