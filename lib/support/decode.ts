// Bytes to text. Text is UTF-8, or UTF-16 with a byte order mark (BOM), which PowerShell and Excel write.
import { getBOMEncoding } from 'whatwg-encoding';
import { TorchError } from './errors.js';

const decoderFor = (start: Uint8Array) => new TextDecoder(getBOMEncoding(start) ?? 'utf-8', { fatal: true });

function notText(name: string, problem: string): TorchError {
  return new TorchError('ERR_TORCH_ARGUMENT', `${name} ${problem}. Save it as UTF-8.`);
}

function decodeWith(decoder: ReturnType<typeof decoderFor>, bytes: Uint8Array, name: string, stream: boolean): string {
  try {
    return decoder.decode(bytes, { stream });
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw notText(name, `is not ${decoder.encoding.toUpperCase()} text`);
  }
}

/** The text of a whole file or message, without its BOM. `name` begins the message of the error for invalid text. */
export function decodeText(bytes: Uint8Array, name: string): string {
  const text = decodeWith(decoderFor(bytes), bytes, name, false);
  if (text.includes('\0')) throw notText(name, 'holds NUL characters, as UTF-16 without a BOM does');
  return text;
}

/**
 * A stream of text as UTF-8 bytes, without its BOM, which must lie within the first chunk. UTF-8 passes through
 * unchecked: the caller decodes each record, so that an invalid byte fails one record and not the whole stream.
 */
export async function* toUtf8(chunks: AsyncIterable<Buffer>, name: string): AsyncGenerator<Buffer, void> {
  let decoder: ReturnType<typeof decoderFor> | undefined;
  for await (const chunk of chunks) {
    const start = !decoder && getBOMEncoding(chunk) === 'UTF-8' ? 3 : 0;
    decoder ??= decoderFor(chunk);
    yield decoder.encoding === 'utf-8' ? chunk.subarray(start) : Buffer.from(decodeWith(decoder, chunk, name, true));
  }
  // Refuses a stream that ends inside a character.
  if (decoder) decodeWith(decoder, Buffer.alloc(0), name, false);
}
