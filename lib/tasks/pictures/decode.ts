// Decodes a picture as transformers' `load_image` sees it: turned upright, and converted to RGB by Pillow, which
// drops alpha and ignores colour profiles.
import { type Header, loadSharp } from './header.js';
import type { Raster } from './resample.js';

type FileHeader = Exclude<Header, { format: 'pixels' }>;

/** Views the stored pixels upright. EXIF's orientations 2 to 8 mirror the axes, and from 5 on they also swap them. */
function upright(data: Uint8Array, channels: number, { width, height }: Header, orientation: number): Raster {
  const [across, down] = orientation > 4 ? [height * channels, channels] : [channels, width * channels];
  const [mirrorsX, mirrorsY] = [[2, 3, 6, 7].includes(orientation), [3, 4, 7, 8].includes(orientation)];
  return {
    data,
    start: (mirrorsX ? (width - 1) * across : 0) + (mirrorsY ? (height - 1) * down : 0),
    step: { width: mirrorsX ? -across : across, height: mirrorsY ? -down : down },
    channelStep: channels < 3 ? 0 : 1,
  };
}

function cmykToRgb(data: Uint8Array, channels: number): void {
  for (let pixel = 0; pixel < data.length; pixel += channels) {
    const white = 255 - (data[pixel + 3] as number);
    for (let at = pixel; at < pixel + 3; at++) data[at] = white - Math.round(((data[at] as number) * white) / 255);
  }
}

/** Pillow keeps the high byte of a 16-bit sample, except in plain grey, where it clips the sample to 255. */
function narrow(samples: Uint16Array, clips: boolean): Uint8Array {
  const bytes = new Uint8Array(samples.length);
  for (let at = 0; at < samples.length; at++) {
    bytes[at] = clips ? Math.min(samples[at] as number, 255) : (samples[at] as number) >> 8;
  }
  return bytes;
}

/** The colour that a GIF's palette has for the transparent pixels of its first frame. */
function transparentColourOf(gif: Uint8Array): Uint8Array {
  const byte = (at: number) => gif[at] ?? 0;
  const paletteBytes = (flags: number) => (flags & 0x80 ? 6 << (flags & 7) : 0);
  let [at, index] = [13 + paletteBytes(byte(10)), 0];
  // Extensions come before the frame, each as a chain of blocks. The graphic control extension names the index.
  for (; byte(at) === 0x21; at++) {
    if (byte(at + 1) === 0xf9 && byte(at + 3) & 1) index = byte(at + 6);
    for (at += 2; byte(at) > 0; ) at += byte(at) + 1;
  }
  const palette = paletteBytes(byte(at + 9)) > 0 ? at + 10 : 13;
  return gif.subarray(palette + 3 * index, palette + 3 * index + 3);
}

async function decodeFile(header: FileHeader): Promise<Raster> {
  const { bytes, format, space, orientation } = header;
  const isWide = space === 'grey16' || space === 'rgb16';
  // Staying in the file's own colour space keeps sharp from converting by a colour profile.
  const { data: samples, info } = await loadSharp()(bytes, { ignoreIcc: true, failOn: 'error' })
    .pipelineColourspace(space)
    .toColourspace(space)
    .raw({ depth: isWide ? 'ushort' : 'uchar' })
    .toBuffer({ resolveWithObject: true });
  const { buffer, byteOffset, length } = samples;
  const data = isWide ? narrow(new Uint16Array(buffer, byteOffset, length / 2), header.channels === 1) : samples;
  if (space === 'cmyk') cmykToRgb(data, info.channels);
  if (format === 'GIF' && info.channels === 4) {
    // sharp makes transparent pixels black, where Pillow shows their colour in the palette.
    const colour = transparentColourOf(bytes);
    for (let at = 0; at < data.length; at += 4) if (data[at + 3] === 0) data.set(colour, at);
  }
  return upright(data, info.channels, header, orientation);
}

export async function decode(header: Header): Promise<Raster> {
  return header.format === 'pixels' ? upright(header.bytes, header.channels, header, 1) : await decodeFile(header);
}
