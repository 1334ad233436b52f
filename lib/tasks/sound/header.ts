// Tells a sound file's format, and how long it says that it is. audio-decode reports neither, and passes over damage.
import { assertRate, MAX_CHANNELS, refusal } from './samples.js';

export interface Header {
  /** audio-decode's name for it. */
  readonly format: 'wav' | 'mp3' | 'flac' | 'oga' | 'opus' | 'webm';
  /** The decoder reads `prefix`, and then the file from `start` to `end`. That leaves out tags and cover pictures. */
  readonly prefix?: Uint8Array;
  readonly start: number;
  readonly end: number;
  /** The file holds at least this much sound, unless it is damaged. 0 where it does not say. */
  readonly seconds: number;
}

/** Here `start` counts from the end of any ID3 tag. */
type Found = Omit<Header, 'start' | 'end'> & { start?: number };

/** These bound the time that a header takes to read. Real files have a few chunks, and about a page for each second. */
const [MAX_CHUNKS, MAX_PAGES] = [1000, 100_000];
/** A program that writes a WAV file to a pipe cannot know its size, and states 0 or at least this. */
const UNKNOWN_SIZE = 0x7fff0000;
const LAST_FLAC_BLOCK = 0x80;
const ID3V1_BYTES = 128;
const [MS_ADPCM, IMA_ADPCM] = [2, 17];

export const damaged = (why: string, cause?: unknown) => refusal(`the file is damaged or cut short: ${why}.`, cause);

const has = (file: Buffer, offset: number, mark: string) =>
  file.toString('latin1', offset, offset + mark.length) === mark;

/** The bytes for a second of sound. A decoder allocates by these fields, so they must agree with each other. */
function wavByteRate(form: Buffer): number {
  const [encoding, channels, rate] = [form.readUInt16LE(0), form.readUInt16LE(2), form.readUInt32LE(4)];
  const [blockSize, bits] = [form.readUInt16LE(12), form.readUInt16LE(14)];
  assertRate(rate);
  if (channels > MAX_CHANNELS) throw refusal(`it has ${channels} channels, and the limit is ${MAX_CHANNELS}.`);
  const isAdpcm = encoding === MS_ADPCM || encoding === IMA_ADPCM;
  const blockSamples = isAdpcm ? form.readUInt16LE(18) : 1;
  const fits = isAdpcm ? blockSamples * channels <= 2 * blockSize : channels * bits === 8 * blockSize;
  if (!fits || blockSize * blockSamples * channels === 0) {
    throw refusal(`the WAV file is damaged, or its encoding (${encoding}, with ${bits} bits) is not one that is read.`);
  }
  return (rate / blockSamples) * blockSize;
}

function wavSeconds(file: Buffer): number {
  let byteRate: number | undefined;
  for (let offset = 12, count = 0; count < MAX_CHUNKS; count++) {
    const [size, body] = [file.readUInt32LE(offset + 4), file.subarray(offset + 8)];
    if (has(file, offset, 'fmt ')) byteRate = wavByteRate(body);
    if (has(file, offset, 'data') && byteRate) {
      if (size === 0 || size >= UNKNOWN_SIZE) return Math.min(body.length, size || Infinity) / byteRate;
      if (size > body.length) throw damaged(`it holds ${body.length} of its ${size} bytes of sound`);
      return size / byteRate;
    }
    offset += 8 + size + (size % 2);
  }
  throw damaged('it has no sound data');
}

/** `info` is a STREAMINFO block. */
const flacRate = (info: Buffer) => info.readUIntBE(10, 3) >> 4;

function flacHeader(file: Buffer): Found {
  const info = file.subarray(8);
  assertRate(flacRate(info));
  const seconds = (info.readUIntBE(13, 5) % 2 ** 36) / flacRate(info);
  // The decoder needs only the first block of metadata, which is marked as the last here.
  const prefix = Uint8Array.of(...file.subarray(0, 4), LAST_FLAC_BLOCK, ...file.subarray(5, 42));
  for (let start = 4, count = 0; count < MAX_CHUNKS; count++) {
    const isLast = file.readUInt8(start) >= LAST_FLAC_BLOCK;
    start += 4 + file.readUIntBE(start + 1, 3);
    if (isLast) return { format: 'flac', seconds, prefix, start };
  }
  throw damaged('it has no sound data');
}

/** Each page states the sample that it ends at. A recording of a broadcast need not start at 0. */
function oggSamples(file: Buffer): number {
  const stream = file.readUInt32LE(14);
  let [first, last] = [0, 0];
  for (let offset = 0, count = 0; offset < file.length && count < MAX_PAGES; count++) {
    if (!has(file, offset, 'OggS')) throw damaged(`there is no Ogg page at byte ${offset}`);
    const sizes = file.subarray(offset + 27, offset + 27 + file.readUInt8(offset + 26));
    const end = sizes.reduce((sum, size) => sum + size, offset + 27 + sizes.length);
    if (end > file.length) throw damaged('its last Ogg page is not whole');
    if (file.readUInt32LE(offset + 14) === stream) {
      last = Math.max(last, Number(file.readBigInt64LE(offset + 6)));
      first ||= last;
      const endsStream = (file.readUInt8(offset + 5) & 4) !== 0;
      if (endsStream) break;
    }
    offset = end;
  }
  return last - first;
}

function oggHeader(file: Buffer): Found | undefined {
  const packet = file.subarray(27 + file.readUInt8(26));
  if (has(packet, 0, 'OpusHead')) return { format: 'opus', seconds: oggSamples(file) / 48_000 };
  if (has(packet, 1, 'vorbis')) return { format: 'oga', seconds: oggSamples(file) / packet.readUInt32LE(12) };
  if (has(packet, 1, 'FLAC')) return { format: 'flac', seconds: oggSamples(file) / flacRate(packet.subarray(17)) };
  return undefined;
}

function identify(file: Buffer): Found | undefined {
  if (has(file, 0, 'RIFF') && has(file, 8, 'WAVE')) return { format: 'wav', seconds: wavSeconds(file) };
  if (has(file, 0, 'OggS')) return oggHeader(file);
  if (has(file, 0, '\x1a\x45\xdf\xa3')) return { format: 'webm', seconds: 0 };
  if (has(file, 0, 'fLaC')) return flacHeader(file);
  // An MPEG frame starts with eleven set bits. AAC does too, and has 0 in place of the layer.
  const [first, second = 0] = file;
  return first === 0xff && second >= 0xe0 && (second & 6) !== 0 ? { format: 'mp3', seconds: 0 } : undefined;
}

/** An ID3 tag's size is written in seven bits to a byte, and leaves out its header and any footer. */
function tagLength(file: Buffer): number {
  if (!has(file, 0, 'ID3')) return 0;
  const size = file.subarray(6, 10).reduce((sum, byte) => sum * 128 + byte, 0);
  return size + (file.readUInt8(5) & 16 ? 20 : 10);
}

export function readHeader(bytes: Uint8Array): Header {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  try {
    const start = tagLength(file);
    // Some programs leave padding, or a second tag, between a tag and an MP3's first frame.
    const found: Found | undefined =
      identify(file.subarray(start)) ?? (start > 0 ? { format: 'mp3', seconds: 0 } : undefined);
    const endsInTag = found?.prefix && has(file.subarray(-ID3V1_BYTES), 0, 'TAG');
    if (found) return { ...found, start: start + (found.start ?? 0), end: file.length - (endsInTag ? ID3V1_BYTES : 0) };
  } catch (error) {
    throw error instanceof RangeError ? damaged('it ends within its header', error) : error;
  }
  const kind = has(file, 4, 'ftyp') ? 'MP4 and M4A files are not read' : 'these bytes are not a known kind of file';
  throw refusal(`${kind}. Give a WAV, MP3, FLAC, Ogg or WebM file, or decoded samples.`);
}

/** Judges by a file's first bytes. The byte order mark of UTF-16 would pass for an MPEG frame, so it is ruled out. */
export const isSoundFile = (head: Buffer): boolean =>
  /^(RIFF.{4}WAVE|OggS\0|fLaC|ID3[^ -~\t\r\n]|.E\xdf\xa3|\xff[\xe2-\xfd]|.{4}ftypM4A)/s.test(head.toString('latin1'));
