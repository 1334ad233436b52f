import { inflateRawSync } from 'node:zlib';
import type { Bytes } from './bytes.js';

export interface ZipRecord {
  deflated: boolean;
  crc: number;
  size: number;
  storedSize: number;
  headerPosition: number;
}

const END_SIGNATURE = Buffer.from('PK\x05\x06', 'latin1');
const ENTRY_SIGNATURE = 0x02014b50;
const LOCATOR_64_SIGNATURE = 0x07064b50;
const SEE_ZIP_64 = 0xffffffff;
const MAX_END_RECORD = 22 + 0xffff;
const MAX_BYTES_READ = 256 * 2 ** 20;

/** Reads a zip file synchronously, as `loadSync` needs. Throws a plain Error if the file is damaged. */
export class ZipArchive {
  readonly #bytes: Bytes;
  readonly #entries = new Map<string, ZipRecord>();

  constructor(bytes: Bytes) {
    this.#bytes = bytes;
    const directory = this.#readDirectory();
    for (let at = 0; at < directory.length; ) {
      if (directory.readUInt32LE(at) !== ENTRY_SIGNATURE) throw new Error('its table of contents is damaged');
      const nameEnd = at + 46 + directory.readUInt16LE(at + 28);
      const extraEnd = nameEnd + directory.readUInt16LE(at + 30);
      const wide = wideFields(directory.subarray(nameEnd, extraEnd));
      const [size = 0, storedSize = 0, headerPosition = 0] = [24, 20, 42].map((offset) => {
        const narrow = directory.readUInt32LE(at + offset);
        return narrow === SEE_ZIP_64 ? wide.shift() : narrow;
      });
      const deflated = directory.readUInt16LE(at + 10) !== 0;
      const crc = directory.readUInt32LE(at + 16);
      const name = directory.toString('utf8', at + 46, nameEnd);
      this.#entries.set(name, { deflated, crc, size, storedSize, headerPosition });
      at = extraEnd + directory.readUInt16LE(at + 32);
    }
  }

  get names(): string[] {
    return [...this.#entries.keys()];
  }

  /** Leaves out the records whose CRC is 0, which is what PyTorch writes when its checksums are turned off. */
  get checksums(): { name: string; crc: number; compressed: boolean }[] {
    return [...this.#entries]
      .filter(([, { crc }]) => crc !== 0)
      .map(([name, { crc, deflated }]) => ({ name: name.slice(name.indexOf('/') + 1), crc, compressed: deflated }));
  }

  entry(name: string): Readonly<ZipRecord> {
    const entry = this.#entries.get(name);
    if (!entry) throw new Error(`it has no record ${name}`);
    return entry;
  }

  /** Where a record's stored bytes start in the file, for streaming one that is too large to `read`. */
  dataPosition(name: string): number {
    const { headerPosition } = this.entry(name);
    const header = this.#exactly(headerPosition, 30);
    return headerPosition + 30 + header.readUInt16LE(26) + header.readUInt16LE(28);
  }

  read(name: string, limit = MAX_BYTES_READ): Buffer {
    const { size, storedSize, deflated } = this.entry(name);
    const stored = this.#exactly(this.dataPosition(name), storedSize, limit);
    return deflated ? inflateRawSync(stored, { maxOutputLength: Math.min(size || 1, limit) }) : stored;
  }

  #exactly(position: number, length: number, limit = MAX_BYTES_READ): Buffer {
    if (length > limit || position + length > this.#bytes.size) throw new Error('a record lies beyond its end');
    return this.#bytes.read(position, length);
  }

  #readDirectory(): Buffer {
    const tail = this.#bytes.read(Math.max(0, this.#bytes.size - MAX_END_RECORD), MAX_END_RECORD);
    const end = tail.lastIndexOf(END_SIGNATURE);
    if (end < 0 || end + 22 > tail.length) throw new Error('its table of contents is missing');
    if (end < 20 || tail.readUInt32LE(end - 20) !== LOCATOR_64_SIGNATURE) {
      return this.#exactly(tail.readUInt32LE(end + 16), tail.readUInt32LE(end + 12));
    }
    const wide = this.#exactly(Number(tail.readBigUInt64LE(end - 12)), 56);
    return this.#exactly(Number(wide.readBigUInt64LE(48)), Number(wide.readBigUInt64LE(40)));
  }
}

/** The 64-bit sizes and position in an entry's extra data. */
function wideFields(extra: Buffer): number[] {
  for (let at = 0; at + 4 <= extra.length; at += 4 + extra.readUInt16LE(at + 2)) {
    if (extra.readUInt16LE(at) !== 1) continue;
    const length = Math.floor(extra.readUInt16LE(at + 2) / 8);
    return Array.from({ length }, (_, index) => Number(extra.readBigUInt64LE(at + 4 + 8 * index)));
  }
  return [];
}
