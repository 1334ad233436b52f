// Files of several named arrays: NumPy's .npz, and .safetensors.
import { crc32 } from 'node:zlib';
import { withBytes } from '../../formats/archive/bytes.js';
import { ZipArchive } from '../../formats/archive/zip.js';
import { JsonError, parseJson } from '../../support/json.js';
import { MAX_CONTAINERS, MAX_DEPTH } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { formatShape, messageOf } from '../../support/text.js';
import { tensor } from '../../values/input/create-tensor.js';
import { DTYPE_INFO, type DType, elementCount } from '../../values/tensor/dtypes.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { badInput, FORMATS_READ } from './errors.js';
import { parseNpy } from './npy.js';

export type NamedArrays = [key: string, array: Tensor][];

/** The limit on the unpacked size of an .npz file. Without it, a small file could demand any amount of memory. */
const MAX_BYTES = 2 ** 31;

const refusal = (name: string, problem: string) => badInput(`${name} ${problem}`);

export const isZip = (head: Buffer): boolean => /^504b(0304|0506)/.test(head.toString('hex', 0, 4));

export function parseNpz(file: Buffer, name: string): NamedArrays {
  return withBytes(file, (bytes) => {
    let zip: ZipArchive;
    try {
      zip = new ZipArchive(bytes);
    } catch {
      throw refusal(name, `is a zip archive that is cut short or damaged. ${FORMATS_READ}`);
    }
    const { names } = zip;
    if (!names.every((each) => each.endsWith('.npy')))
      throw refusal(name, 'is a zip archive, but not an .npz. Unpack it, or save a spreadsheet as CSV.');
    if (names.reduce((sum, record) => sum + zip.entry(record).size, 0) > MAX_BYTES)
      throw refusal(name, `holds over the limit of ${MAX_BYTES} bytes. Split it.`);
    return names.map((record) => {
      let contents: Buffer;
      try {
        contents = zip.read(record, MAX_BYTES);
        if (crc32(contents) !== zip.entry(record).crc) throw new Error('it fails its checksum');
      } catch (cause) {
        throw refusal(name, `is damaged in ${record}: ${messageOf(cause)}. Save it again.`);
      }
      return [record.slice(0, -'.npy'.length), parseNpy(contents, `${record} in ${name}`)];
    });
  });
}

const SAFETENSORS_DTYPES = new Map<unknown, DType>([
  ['BOOL', 'bool'],
  ['BF16', 'bfloat16'],
  ['C64', 'complex64'],
  ...[16, 32, 64].map((bits) => [`F${bits}`, `float${bits}`] as [string, DType]),
  ...[8, 16, 32, 64].flatMap(
    (bits) =>
      [
        [`I${bits}`, `int${bits}`],
        [`U${bits}`, `uint${bits}`],
      ] as [string, DType][],
  ),
]);

/** The limit that the safetensors format itself sets. */
const MAX_HEADER_BYTES = 1e8;

/** The file starts with the header's length as a little-endian uint64, followed by the `{` of the JSON header. */
export const isSafetensors = (head: Buffer): boolean => head.toString('latin1', 4, 9) === '\0\0\0\0{';

const areSizes = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_DEPTH && value.every((size) => Number.isSafeInteger(size) && size >= 0);

function readHeader(file: Buffer, dataStart: number, name: string): Record<string, unknown> {
  const overLimit = (limit: string) => refusal(name, `has a header over the limit of ${limit}. Split it.`);
  const damaged = () => refusal(name, 'has a damaged header. Save it again.');
  if (dataStart > file.length) throw damaged();
  if (dataStart > MAX_HEADER_BYTES) throw overLimit(`${MAX_HEADER_BYTES} bytes`);
  let header: unknown;
  try {
    header = parseJson(file.toString('utf8', 8, dataStart), { maxValues: MAX_CONTAINERS });
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (error.limit === 'heap') throw overLimit("Node's heap");
    if (error.limit === 'maxValues') throw overLimit(`${MAX_CONTAINERS} values`);
  }
  if (!isPlainObject(header)) throw damaged();
  return header;
}

export function parseSafetensors(file: Buffer, name: string): NamedArrays {
  const dataStart = 8 + file.readUInt32LE(0);
  const { __metadata__: _, ...entries } = readHeader(file, dataStart, name);
  let claimed = 0;
  return Object.entries(entries).map(([key, entry]) => {
    const { dtype: dtypeName, shape, data_offsets: offsets } = Object(entry);
    const place = `${key} in ${name}`;
    const dtype = SAFETENSORS_DTYPES.get(dtypeName);
    if (!areSizes(shape) || !areSizes(offsets)) throw refusal(place, 'has a damaged header. Save it again.');
    if (!dtype) throw refusal(place, `is of ${dtypeName}, which no Tensor here holds. Save it as F32.`);
    const { Data, width } = DTYPE_INFO[dtype];
    const length = elementCount(shape) * width * Data.BYTES_PER_ELEMENT;
    const [start = 0, end = 0] = offsets;
    // The format forbids arrays to overlap, so their total length must fit in the file too.
    claimed += length;
    if (end - start !== length || dataStart + Math.max(end, claimed) > file.length) {
      throw refusal(place, `lacks the ${length} bytes that ${dtype} ${formatShape(shape)} takes. Save it again.`);
    }
    const { buffer } = new Uint8Array(file.subarray(dataStart + start, dataStart + end));
    return [key, tensor(new Data(buffer), shape, dtype)];
  });
}
