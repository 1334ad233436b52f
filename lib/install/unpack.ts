import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { type Entry, type Options, open, type ZipFile } from 'yauzl';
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

function entriesOf(zip: ZipFile): Promise<Entry[]> {
  const entries: Entry[] = [];
  return new Promise((resolve, reject) => {
    zip.on('entry', (entry: Entry) => entries.push(entry));
    zip.on('end', () => resolve(entries));
    zip.on('error', reject);
  });
}

async function* contentOf(zip: ZipFile, entry: Entry): AsyncGenerator<Buffer> {
  const stream = await promisify<Entry, Readable>(zip.openReadStream.bind(zip))(entry);
  let checksum = 0;
  for await (const chunk of stream) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32) throw new Error(`${entry.fileName} fails its checksum`);
}

async function extract(zip: ZipFile, entries: Entry[], folder: string, name: string): Promise<void> {
  const total = entries.reduce((sum, entry) => sum + entry.uncompressedSize, 0);
  let written = 0;
  const meter = progress(() => `Unpacking ${megabytes(written)} of ${megabytes(total)}: ${name}`);
  const waiting = entries.toSorted((a, b) => a.uncompressedSize - b.uncompressedSize);
  const extractWaiting = async () => {
    for (let entry = waiting.pop(); entry; entry = waiting.pop()) {
      const file = join(folder, entry.fileName);
      await mkdir(dirname(file), { recursive: true });
      await pipeline(contentOf(zip, entry), createWriteStream(file));
      written += entry.uncompressedSize;
      meter.update();
    }
  };
  // All are waited for, so that nothing still writes while the folder of a failed run is removed.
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
  let zip: ZipFile | undefined;
  try {
    // yauzl refuses absolute names and names with "..", so every file lands inside the folder.
    zip = await promisify<string, Options, ZipFile>(open)(archive, { autoClose: false });
    const entries = await entriesOf(zip);
    const wanted = entries.filter(({ fileName }) => WANTED.some((p) => p.test(fileName)) && !UNWANTED.test(fileName));
    await extract(zip, wanted, folder, basename(archive));
    const metadata = entries.find((entry) => /^[^/]+\.dist-info\/METADATA$/.test(entry.fileName));
    return metadata ? await text(contentOf(zip, metadata)) : '';
  } catch (error) {
    const isSystemError = (error as NodeJS.ErrnoException).syscall !== undefined;
    const advice = isSystemError ? '' : ' It is damaged, or neither a wheel nor a LibTorch zip: get it again.';
    const message = `Could not unpack ${basename(archive)}: ${messageOf(error).replace(/\.$/, '')}.${advice}`;
    throw new TorchError('ERR_TORCH_RUNTIME', message, { cause: error });
  } finally {
    zip?.close();
  }
}
