import { constants } from 'node:buffer';
import { createReadStream, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { toUtf8 } from '../../support/decode.js';
import { messageOf } from '../../support/text.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { badInput, FORMATS_READ } from './errors.js';
import { isSafetensors, isZip, type NamedArrays, parseNpz, parseSafetensors } from './named-arrays.js';
import { isNpy, parseNpy } from './npy.js';

type Chunks = AsyncGenerator<Buffer, void>;

/** `text` is UTF-8. `head` holds its first lines, unless it starts as JSON. */
export type Input = { name: string } & (
  | { array: Tensor }
  | { arrays: NamedArrays }
  | { text: Chunks; head: string[] | undefined }
);

/** Enough bytes to recognise each binary format. */
const SIGNATURE_BYTES = 16;
/** A title and some notes may stand above a table's header. */
const HEAD_LINES = 10;
const MAX_HEAD_BYTES = 2 ** 22;
const CONTROL_CHARACTER = /[^\t\n\r -\uffff]/;

/** A file, or standard input for `-`. The caller must destroy the stream, which an error leaves partly read. */
export const streamOf = (path: string): Readable => (path === '-' ? process.stdin : createReadStream(path));

async function* chunksOf(stream: Readable, path: string): Chunks {
  try {
    yield* stream;
  } catch (error) {
    throw badInput(`Cannot read the input ${path}: ${messageOf(error)}`);
  }
}

/** Reads until `isEnough` holds. Returns the bytes that were read, and the whole stream from its start. */
async function peek(chunks: Chunks, isEnough: (head: Buffer) => boolean): Promise<[Buffer, Chunks]> {
  let head = Buffer.alloc(0);
  while (!isEnough(head) && head.length < MAX_HEAD_BYTES) {
    const { value } = await chunks.next();
    if (!value) break;
    head = Buffer.concat([head, value]);
  }
  async function* all(): Chunks {
    yield head;
    yield* chunks;
  }
  return [head, all()];
}

/** Refuses input that no Buffer can hold: a file before it is read, and a pipe as soon as it passes the limit. */
async function readWhole(chunks: Chunks, path: string, name: string): Promise<Buffer> {
  const assertFits = (size: number) => {
    if (size > constants.MAX_LENGTH)
      throw badInput(`${name} is over the limit of ${constants.MAX_LENGTH} bytes. Split it.`);
  };
  if (path !== '-') assertFits(statSync(path).size);
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    assertFits(size);
    parts.push(chunk);
  }
  return Buffer.concat(parts);
}

async function openText(name: string, utf8: Chunks): Promise<Input> {
  const isJson = (text: string) => /^\s*[[{]/.test(text);
  // Further into JSON, a control character fails only its own line.
  const isBinary = (text: string) => CONTROL_CHARACTER.test(text.slice(0, isJson(text) ? 8 : 512));
  const linesIn = (text: string) => text.split(/\r\n?|\n/, HEAD_LINES + 1);
  const isEnough = (text: string) => isJson(text) || isBinary(text) || linesIn(text).length > HEAD_LINES;
  const [head, text] = await peek(utf8, (bytes) => isEnough(bytes.toString()));
  const start = head.toString();
  if (isBinary(start))
    throw badInput(`${name} is a binary file, UTF-16 without a BOM, or text with control characters. ${FORMATS_READ}`);
  return { name, text, head: isJson(start) || start.trim() === '' ? undefined : linesIn(start) };
}

/** Detects an input's format from its first bytes. A file of arrays is read whole, and text stays a stream. */
export async function openInput(stream: Readable, path: string): Promise<Input> {
  const name = path === '-' ? 'standard input' : path;
  // Do not wait for more than a short first line: the writer may be waiting for that line's result.
  const [head, chunks] = await peek(
    chunksOf(stream, path),
    (bytes) => bytes.length >= SIGNATURE_BYTES || bytes.includes('\n'),
  );
  if (isNpy(head)) return { name, array: parseNpy(await readWhole(chunks, path, name), name) };
  if (isSafetensors(head)) return { name, arrays: parseSafetensors(await readWhole(chunks, path, name), name) };
  if (isZip(head)) return { name, arrays: parseNpz(await readWhole(chunks, path, name), name) };
  return openText(name, toUtf8(chunks, name));
}
