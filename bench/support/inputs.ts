// Inputs of `run`, of any size.
import { crc32 } from 'node:zlib';

const ELEMENTS = 1000;
const ARRAY = Buffer.from(new Float32Array(ELEMENTS).fill(1).buffer);

const indices = (count: number) => [...Array(count).keys()];

export const jsonLinesOf = (requests: number): string =>
  indices(requests)
    .map((index) => `{"user": [${index}], "dense": [[0.5, 1, 2]]}\n`)
    .join('');

export function csvOf(rows: number, columns: number): string {
  const header = indices(columns).map((index) => `features.f${index}`);
  return [header, ...indices(rows).map((row) => header.map(() => row / 2))].join('\n');
}

function littleEndian(...fields: [value: number, bytes: number][]): Buffer {
  return Buffer.concat(
    fields.map(([value, bytes]) => {
      const field = Buffer.alloc(Math.max(bytes, 4));
      field.writeUInt32LE(value);
      return field.subarray(0, bytes);
    }),
  );
}

export function safetensorsOf(arrays: number): Buffer {
  const entries = indices(arrays).map((index) => [
    `f${index}`,
    { dtype: 'F32', shape: [ELEMENTS], data_offsets: [index * ARRAY.length, (index + 1) * ARRAY.length] },
  ]);
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  return Buffer.concat([littleEndian([header.length, 8]), header, ...entries.map(() => ARRAY)]);
}

/** Uncompressed, as `numpy.savez` writes it. */
export function npzOf(arrays: number): Buffer {
  const header = Buffer.from(`{'descr': '<f4', 'fortran_order': False, 'shape': (${ELEMENTS},), }\n`);
  const npy = Buffer.concat([
    Buffer.from('\x93NUMPY\x01\0', 'latin1'),
    littleEndian([header.length, 2]),
    header,
    ARRAY,
  ]);
  const [records, directory]: [Buffer[], Buffer[]] = [[], []];
  let position = 0;
  for (const name of indices(arrays).map((index) => Buffer.from(`f${index}.npy`))) {
    const sizes = littleEndian([20, 10], [crc32(npy), 4], [npy.length, 4], [npy.length, 4], [name.length, 4]);
    const record = Buffer.concat([Buffer.from('PK\x03\x04'), sizes, name, npy]);
    records.push(record);
    directory.push(Buffer.from('PK\x01\x02\x14\0'), sizes, littleEndian([0, 10], [position, 4]), name);
    position += record.length;
  }
  const listing = Buffer.concat(directory);
  const end = littleEndian([0, 4], [arrays, 2], [arrays, 2], [listing.length, 4], [position, 6]);
  return Buffer.concat([...records, listing, Buffer.from('PK\x05\x06'), end]);
}
