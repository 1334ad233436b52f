// Reads what a picture is without decoding it, so that one beyond the limits is refused quickly.
import { types } from 'node:util';
import type { Size } from '../../formats/manifest/image.js';
import { TorchError } from '../../support/errors.js';
import { optionalPackage } from '../../support/optional-package.js';
import { messageOf } from '../../support/text.js';
import { argumentError, reading } from '../../values/input/mismatch.js';
import { wholeNumber } from '../../values/input/options.js';
import { dtypeOfArray } from '../../values/tensor/dtypes.js';
import type { Picture, Pixels } from '../common/inputs.js';

const MAX_FILE_BYTES = 64 * 2 ** 20;
const MAX_PIXELS = 64_000_000;
const MAX_ASPECT_RATIO = 200;

/** By their first bytes. sharp is given nothing else, since it would also render SVG, which can refer to other files. */
const FORMATS = {
  JPEG: /^\xff\xd8\xff/,
  PNG: /^\x89PNG\r\n/,
  WebP: /^RIFF.{4}WEBP/s,
  GIF: /^GIF8[79]a/,
  TIFF: /^(II\*\0|MM\0\*)/,
};

export function pictureFormatOf(file: Uint8Array): keyof typeof FORMATS | undefined {
  const start = String.fromCharCode(...file.subarray(0, 12));
  return (Object.keys(FORMATS) as (keyof typeof FORMATS)[]).find((name) => FORMATS[name].test(start));
}

/** The colour spaces, by libvips' names, in which Pillow's conversion to RGB is known. Each has its type of sample. */
const SPACES = { 'b-w': 'uchar', srgb: 'uchar', cmyk: 'uchar', grey16: 'ushort', rgb16: 'ushort' } as const;

/** The size is that of the upright picture. `bytes` are a copy, so the caller may reuse its own. */
export type Header = Size & { bytes: Uint8Array; channels: number } & (
    | { format: 'pixels' }
    | { format: keyof typeof FORMATS; space: keyof typeof SPACES; orientation: number }
  );

export const loadSharp = () => optionalPackage<typeof import('sharp')>('sharp');

const refusal = (where: string, problem: string, cause?: unknown) =>
  new TorchError('ERR_TORCH_ARGUMENT', `${where}: ${problem}`, { cause });

export const damaged = (where: string, format: string, cause: unknown) =>
  refusal(where, `this ${format} file is damaged or cut short (${messageOf(cause).split('\n')[0]}).`, cause);

const isBytes = (value: unknown): value is Uint8Array => dtypeOfArray(value) === 'uint8';

/** Whether a value has the form of a picture. What it holds is checked when it is read. */
function isPicture(value: unknown): value is Picture {
  if (isBytes(value) || types.isAnyArrayBuffer(value)) return true;
  return typeof value === 'object' && value !== null && 'data' in value && 'width' in value && 'height' in value;
}

function checkSize({ width, height }: Size, where: string): void {
  const picture = `the picture is ${width} x ${height}`;
  if (width * height > MAX_PIXELS) {
    throw refusal(where, `${picture}, and the limit is ${MAX_PIXELS / 1e6} million pixels. Make it smaller.`);
  }
  if (Math.max(width / height, height / width) > MAX_ASPECT_RATIO) {
    throw refusal(where, `${picture}, and one side may be at most ${MAX_ASPECT_RATIO} times the other. Crop it.`);
  }
}

function pixelsHeader({ data, width, height, channels }: Pixels, where: string): Header {
  const size = { width: wholeNumber(1)(width, `${where}.width`), height: wholeNumber(1)(height, `${where}.height`) };
  checkSize(size, where);
  if (!isBytes(data)) throw argumentError(`${where}.data`, 'a Uint8Array or a Uint8ClampedArray', data);
  const allowed = channels === undefined ? [1, 2, 3, 4] : [wholeNumber(1, 4)(channels, `${where}.channels`)];
  const found = allowed.find((count) => data.length === width * height * count);
  if (!found) throw argumentError(`${where}.data`, `${width} x ${height} x ${channels ?? '1 to 4'} bytes`, data);
  return { ...size, bytes: new Uint8Array(data), format: 'pixels', channels: found };
}

async function fileHeader(given: Uint8Array, where: string): Promise<Header> {
  if (given.length > MAX_FILE_BYTES) {
    const limit = `the limit is ${MAX_FILE_BYTES / 2 ** 20} MiB`;
    throw refusal(where, `the file has ${given.length} bytes, and ${limit}. Make it smaller.`);
  }
  const bytes = new Uint8Array(given);
  const format = pictureFormatOf(bytes);
  if (!format) {
    const fix = 'Convert the file, or pass decoded pixels as { data, width, height }.';
    throw refusal(
      where,
      `these bytes are not a file of a format that is read: ${Object.keys(FORMATS).join(', ')}. ${fix}`,
    );
  }
  const metadata = await loadSharp()(bytes, { limitInputPixels: false, failOn: 'error' })
    .metadata()
    .catch((cause) => Promise.reject(damaged(where, format, cause)));
  // Like Pillow, take the orientation from XMP where EXIF has none.
  const inXmp = /tiff:Orientation(?:="|>)([1-8])/.exec(metadata.xmp?.toString('latin1') ?? '')?.[1];
  const orientation = metadata.orientation ?? Number(inXmp ?? 1);
  const [width, height] = orientation > 4 ? [metadata.height, metadata.width] : [metadata.width, metadata.height];
  checkSize({ width, height }, where);
  const space = metadata.space as keyof typeof SPACES;
  if (SPACES[space] !== metadata.depth) {
    const fix = 'Convert it to grey, RGB or CMYK of 8 bits.';
    throw refusal(where, `this ${format} file has ${metadata.depth} samples in the colour space ${space}. ${fix}`);
  }
  return { width, height, bytes, channels: metadata.channels, format, space, orientation };
}

export async function readHeader(picture: unknown, where: string): Promise<Header> {
  return await reading(where, () => {
    if (!isPicture(picture)) {
      const fix = typeof picture === 'string' ? 'Read the file first, as with readFile(path).' : undefined;
      throw argumentError(where, "a file's bytes or { data, width, height }", picture, fix);
    }
    if (types.isAnyArrayBuffer(picture)) return fileHeader(new Uint8Array(picture), where);
    return isBytes(picture) ? fileHeader(picture, where) : pixelsHeader(picture, where);
  });
}
