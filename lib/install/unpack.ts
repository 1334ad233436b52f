import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { crc32, createInflateRaw } from 'node:zlib';
import { withBytes } from '../formats/archive/bytes.js';
import { ZipArchive, type ZipRecord } from '../formats/archive/zip.js';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { megabytes, progress } from './progress.js';

const WANTED = [
  /^(lib)?torch\/(lib|include|share|\.dylibs)\//,
  /^(torch\/version\.py|libtorch\/build-version)$/,
  /^torchvision\/([^/]+\.(so|pyd|dll)|version\.py|\.dylibs\/.+)$/,
  /^torch(vision)?\.libs\//,
  /^nvidia\/.*\blib\//,
  /\.dist-info\/(.+\/)?(LICENSE|NOTICE)/i,
];
const UNWANTED = /(torch_python\.\w+|_test\.\w+|\.a|\.py[ci]|\/)$/;
const FILES_AT_ONCE = 8;

interface Entry extends ZipRecord {
  name: string;
  start: number;
}

/** The entries to extract, and the text of a wheel's METADATA. */
function readDirectory(zip: ZipArchive): { entries: Entry[]; metadata: string } {
  const escaping = zip.names.find((name) => name.split(/[\\/]/).includes('..'));
  if (escaping) throw new Error(`${escaping} is an invalid relative path`);
  const entries = zip.names
    .filter((name) => WANTED.some((pattern) => pattern.test(name)) && !UNWANTED.test(name))
    .map((name) => ({ ...zip.entry(name), name, start: zip.dataPosition(name) }));
  const name = zip.names.find((each) => /^[^/]+\.dist-info\/METADATA$/.test(each));
  const metadata = name ? zip.read(name) : '';
  if (name && crc32(metadata) !== zip.entry(name).crc) throw new Error(`${name} fails its checksum`);
  return { entries, metadata: metadata.toString() };
}

function extractEntry(archive: string, entry: Entry, file: string): Promise<void> {
  const { name, start, storedSize } = entry;
  async function* checked(chunks: AsyncIterable<Buffer>) {
    let [checksum, size] = [0, 0];
    for await (const chunk of chunks) {
      checksum = crc32(chunk, checksum);
      size += chunk.length;
      if (size > entry.size) throw new Error(`${name} is longer than its stated size`);
      yield chunk;
    }
    if (checksum !== entry.crc) throw new Error(`${name} fails its checksum`);
  }
  const stored = storedSize > 0 ? createReadStream(archive, { start, end: start + storedSize - 1 }) : Readable.from([]);
  return pipeline(stored, entry.deflated ? createInflateRaw() : new PassThrough(), checked, createWriteStream(file));
}

async function extract(archive: string, entries: Entry[], folder: string): Promise<void> {
  const total = entries.reduce((sum, entry) => sum + entry.size, 0);
  let written = 0;
  const meter = progress(() => `Unpacking ${megabytes(written)} of ${megabytes(total)}: ${basename(archive)}`);
  const waiting = entries.toSorted((a, b) => a.size - b.size);
  const extractWaiting = async () => {
    for (let entry = waiting.pop(); entry; entry = waiting.pop()) {
      const file = join(folder, entry.name);
      await mkdir(dirname(file), { recursive: true });
      await extractEntry(archive, entry, file);
      written += entry.size;
      meter.update();
    }
  };
  // Wait for every writer even after a failure, so that none is still writing when the folder is removed.
  const failures: unknown[] = [];
  const stop = (error: unknown) => {
    failures.push(error);
    waiting.length = 0;
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, () => extractWaiting().catch(stop)));
  if (failures.length > 0) throw failures[0];
  meter.finish();
}

/** Unpacks the libraries, headers and licences of a wheel or a LibTorch zip, and returns a wheel's METADATA. */
export async function unpack(archive: string, folder: string): Promise<string> {
  try {
    const { entries, metadata } = withBytes(archive, (bytes) => readDirectory(new ZipArchive(bytes)));
    await extract(archive, entries, folder);
    return metadata;
  } catch (error) {
    const isSystemError = error instanceof TorchError || (error as NodeJS.ErrnoException).syscall !== undefined;
    const advice = isSystemError ? '' : ' It is damaged, or neither a wheel nor a LibTorch zip: get it again.';
    const message = `Could not unpack ${basename(archive)}: ${messageOf(error).replace(/\.$/, '')}.${advice}`;
    throw new TorchError('ERR_TORCH_RUNTIME', message, { cause: error });
  }
}
