import { constants } from 'node:buffer';
import { createReadStream, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { isSafetensors, type NamedArrays, parseNpz, parseSafetensors } from './named-arrays.js';
import { NPY_MAGIC, parseNpy } from './npy.js';
import { describeOtherFile } from './other-files.js';

type Chunks = AsyncGenerator<Buffer, void>;

/** `head` has the first lines of a text that does not start as JSON. */
export type Input = { name: string } & (
  | { array: Tensor }
  | { arrays: NamedArrays }
  | { text: Chunks; head: string[] | undefined }
);

/** Enough to tell any binary format. */
const SIGNATURE_BYTES = 16;
/** A title and some notes may stand above a table's header. */
const HEAD_LINES = 10;
const MAX_HEAD_BYTES = 2 ** 22;
const STARTS_AS_JSON = /^\uFEFF?\s*[[{]/;

/** A file, or standard input for `-`. The caller destroys it, since a refusal leaves it partly read. */
export const streamOf = (path: string): Readable => (path === '-' ? process.stdin : createReadStream(path));

async function* chunksOf(stream: Readable, path: string): Chunks {
  try {
    yield* stream;
  } catch (error) {
    throw new TorchError('ERR_TORCH_ARGUMENT', `Cannot read the input ${path}: ${messageOf(error)}`);
  }
}

/** Reads until `isEnough`, and gives those bytes, and all the chunks again. */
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

/** A file that no Buffer can hold is refused by its size, and a pipe when it has given that much. */
async function readWhole(chunks: Chunks, path: string, name: string): Promise<Buffer> {
  const assertFits = (size: number) => {
    if (size <= constants.MAX_LENGTH) return;
    throw new TorchError('ERR_TORCH_ARGUMENT', `${name} is over the limit of ${constants.MAX_LENGTH} bytes. Split it.`);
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

/** Windows PowerShell's `>` and Excel's "Unicode text" write UTF-16. */
async function* fromUtf16(chunks: Chunks, encoding: string): Chunks {
  const decoder = new TextDecoder(encoding);
  for await (const chunk of chunks) yield Buffer.from(decoder.decode(chunk, { stream: true }));
}

async function openText(name: string, text: Chunks): Promise<Input> {
  const linesIn = (bytes: Buffer) => new TextDecoder().decode(bytes).split(/\r\n?|\n/, HEAD_LINES + 1);
  const [start, chunks] = await peek(
    text,
    (bytes) => STARTS_AS_JSON.test(bytes.toString()) || linesIn(bytes).length > HEAD_LINES,
  );
  const isJson = STARTS_AS_JSON.test(start.toString()) || start.toString().trim() === '';
  return { name, text: chunks, head: isJson ? undefined : linesIn(start) };
}

/** Tells by its first bytes what the stream of a path holds. */
export async function openInput(stream: Readable, path: string): Promise<Input> {
  const name = path === '-' ? 'standard input' : path;
  // A short first line must not wait for a second: the writer may be waiting for its answer.
  const [head, chunks] = await peek(
    chunksOf(stream, path),
    (bytes) => bytes.length >= SIGNATURE_BYTES || bytes.includes('\n'),
  );
  if (head.indexOf(NPY_MAGIC) === 0) return { name, array: parseNpy(await readWhole(chunks, path, name), name) };
  if (isSafetensors(head)) return { name, arrays: parseSafetensors(await readWhole(chunks, path, name), name) };
  if (/^504b(0304|0506)/.test(head.toString('hex', 0, 4)))
    return { name, arrays: parseNpz(await readWhole(chunks, path, name), name) };
  const utf16 =
    head.toString('hex', 2, 4) !== '0000' && { fffe: 'utf-16le', feff: 'utf-16be' }[head.toString('hex', 0, 2)];
  if (utf16) return openText(name, fromUtf16(chunks, utf16));
  const other = describeOtherFile(head);
  if (other) throw new TorchError('ERR_TORCH_ARGUMENT', `${name} is ${other}`);
  return openText(name, chunks);
}
