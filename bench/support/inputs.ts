// Inputs of `run`, of any size.
import { zip } from '../../scripts/zip.js';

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

function littleEndian(value: number, bytes: number): Buffer {
  const field = Buffer.alloc(8);
  field.writeUInt32LE(value);
  return field.subarray(0, bytes);
}

export function safetensorsOf(arrays: number): Buffer {
  const entries = indices(arrays).map((index) => [
    `f${index}`,
    { dtype: 'F32', shape: [ELEMENTS], data_offsets: [index * ARRAY.length, (index + 1) * ARRAY.length] },
  ]);
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  return Buffer.concat([littleEndian(header.length, 8), header, ...entries.map(() => ARRAY)]);
}

/** Uncompressed, as `numpy.savez` writes it. */
export function npzOf(arrays: number): Buffer {
  const header = Buffer.from(`{'descr': '<f4', 'fortran_order': False, 'shape': (${ELEMENTS},), }\n`);
  const npy = Buffer.concat([Buffer.from('\x93NUMPY\x01\0', 'latin1'), littleEndian(header.length, 2), header, ARRAY]);
  return zip(Object.fromEntries(indices(arrays).map((index) => [`f${index}.npy`, npy])), 'stored');
}
