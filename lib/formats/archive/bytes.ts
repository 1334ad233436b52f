import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { TorchError } from '../../support/errors.js';

/** A model file's path, or its contents. */
export type ModelSource = string | Uint8Array;

/** Random access to a file, so that its format can be identified without reading all of it. */
export interface Bytes {
  readonly size: number;
  /** Shorter than `length` at the end of the file. */
  read(position: number, length: number): Buffer;
}

export function nameOf(source: ModelSource): string {
  return typeof source === 'string' ? source : 'The given data';
}

export function fileError(source: ModelSource, problem: string, cause?: unknown): TorchError {
  return new TorchError('ERR_TORCH_MODEL_FILE', `${nameOf(source)} ${problem}`, { cause });
}

export function withBytes<T>(source: ModelSource, use: (bytes: Bytes) => T): T {
  if (typeof source !== 'string') {
    const all = source.length === 0 ? Buffer.alloc(0) : Buffer.from(source.buffer, source.byteOffset, source.length);
    return use({ size: all.length, read: (position, length) => all.subarray(position, position + length) });
  }
  let descriptor: number;
  try {
    // Without O_NONBLOCK, opening a named pipe waits for a writer.
    descriptor = openSync(source, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const missing = code === 'ENOENT' || code === 'ENOTDIR';
    throw fileError(source, missing ? 'does not exist. Check the path.' : `cannot be opened (${code}).`, cause);
  }
  try {
    const stats = fstatSync(descriptor);
    if (stats.isDirectory()) throw fileError(source, 'is a folder (a directory). Pass the model file itself.');
    if (!stats.isFile()) throw fileError(source, 'is not a regular file. Read it into a Buffer and pass that.');
    const read = (position: number, length: number) => {
      const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(length, stats.size - position)));
      return buffer.length === 0
        ? buffer
        : buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, position));
    };
    return use({ size: stats.size, read });
  } finally {
    closeSync(descriptor);
  }
}
