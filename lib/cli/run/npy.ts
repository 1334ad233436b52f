import { MAX_DEPTH } from '../../support/limits.js';
import { formatShape } from '../../support/text.js';
import { tensor } from '../../values/input/create-tensor.js';
import { DTYPE_INFO, type DType, elementCount, isDType } from '../../values/tensor/dtypes.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { badInput } from './errors.js';

export const isNpy = (head: Buffer): boolean => head.toString('latin1', 0, 6) === '\x93NUMPY';

/** The header of an array of numbers has only a few hundred bytes. */
const MAX_HEADER_BYTES = 2 ** 16;

const FAMILIES: Record<string, string> = { f: 'float', i: 'int', u: 'uint', c: 'complex' };

function dtypeOf(letter: string, bytes: number): DType | undefined {
  const name = letter === 'b' && bytes === 1 ? 'bool' : `${FAMILIES[letter]}${bytes * 8}`;
  return isDType(name) ? name : undefined;
}

/** `source` is in Fortran order, in which the first axis varies fastest. */
function toRowMajor(source: Buffer, shape: number[], itemSize: number): Buffer {
  const target = Buffer.alloc(source.length);
  let written = 0;
  const copyAxis = (axis: number, start: number, stride: number): void => {
    const size = shape[axis];
    if (size === undefined) written += source.copy(target, written, start, start + itemSize);
    else for (let index = 0; index < size; index++) copyAxis(axis + 1, start + index * stride, stride * size);
  };
  if (source.length > 0) copyAxis(0, 0, itemSize);
  return target;
}

/** Reads what `numpy.save` writes, in either byte order and either axis order. */
export function parseNpy(file: Buffer, name: string): Tensor {
  const refuse = (problem: string) => badInput(`${name} ${problem}`);
  if (file.length < 12) throw refuse('is cut short. Save it again.');
  const headerStart = file[6] === 1 ? 10 : 12;
  const dataStart = headerStart + file.readUIntLE(8, headerStart - 8);
  const header = file.toString('latin1', headerStart, Math.min(dataStart, MAX_HEADER_BYTES));
  const sizes = /'shape':\s*\(([\d\s,]*)\)/.exec(header)?.[1];
  if (sizes === undefined) throw refuse('has a damaged header. Save it again.');

  const [, order, letter = '', size] = /'descr':\s*'([<>|=])([a-zA-Z])(\d*)/.exec(header) ?? [];
  const itemSize = Number(size);
  const dtype = dtypeOf(letter, itemSize);
  if (!dtype) throw refuse('holds text, objects, dates or records. Save an array of numbers or booleans.');

  const shape = sizes.match(/\d+/g)?.map(Number) ?? [];
  if (shape.length > MAX_DEPTH) throw refuse(`has ${shape.length} axes, and the limit is ${MAX_DEPTH}.`);
  const length = elementCount(shape) * itemSize;
  let bytes = file.subarray(dataStart);
  if (bytes.length !== length) {
    throw refuse(
      `has ${bytes.length} bytes of data, and ${dtype} ${formatShape(shape)} takes ${length}. Save it again.`,
    );
  }
  if (/'fortran_order':\s*True/.test(header)) bytes = toRowMajor(bytes, shape, itemSize);

  const { Data } = DTYPE_INFO[dtype];
  const data = new Data(length / Data.BYTES_PER_ELEMENT);
  const raw = Buffer.from(data.buffer);
  bytes.copy(raw);
  if (order === '>' && Data.BYTES_PER_ELEMENT > 1) raw[`swap${Data.BYTES_PER_ELEMENT * 8}` as 'swap16']();
  return tensor(data, shape, dtype);
}
