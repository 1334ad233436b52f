import { isUtf8 } from 'node:buffer';
import { formatShape, plural } from '../../support/text.js';
import { describeValue, Mismatch } from '../../values/input/mismatch.js';
import { elementWriter } from '../../values/input/write-elements.js';
import { DTYPE_INFO, elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { badInput } from './errors.js';
import { type Contents, type Datatype, DTYPE_OF, type NumericDatatype, type Text } from './messages.js';

export interface TensorHeader {
  readonly name: string;
  readonly datatype: Datatype;
  readonly shape: readonly number[];
}

/** Reads `data`, which is flat or nested. Nothing is allocated until its count agrees with the shape. */
export function contentsFromJson(header: TensorHeader, data: unknown): Contents {
  const { name, datatype } = header;
  const items = flatItems(header, Array.isArray(data) ? data : [data]);
  if (datatype !== 'BYTES') return numbersFromJson(name, datatype, items);
  const index = items.findIndex((item) => typeof item !== 'string');
  if (index >= 0) throw badElement(name, datatype, index, items[index]);
  return { datatype, data: items as string[] };
}

function flatItems({ name, shape }: TensorHeader, data: unknown[]): unknown[] {
  const rows: unknown[][] = [];
  const visit = (level: unknown, axis: number): void => {
    if (!Array.isArray(level)) throw badInput(name, 'data mixes arrays with elements.');
    const nests = Array.isArray(level[0]);
    if (nests && axis + 1 >= shape.length)
      throw badInput(name, `data nests deeper than the shape ${formatShape(shape)}.`);
    const wanted = nests ? (shape[axis] as number) : elementCount(shape.slice(axis));
    if (level.length !== wanted) {
      const needs = `${plural(wanted, nests ? 'array' : 'element')}${axis > 0 ? ` at depth ${axis + 1}` : ''}`;
      throw badInput(name, `the shape ${formatShape(shape)} needs ${needs}, and data has ${level.length}.`);
    }
    if (nests) for (const inner of level) visit(inner, axis + 1);
    else rows.push(level);
  };
  visit(data, 0);
  return rows.length === 1 ? (rows[0] as unknown[]) : rows.flat();
}

function numbersFromJson(name: string, datatype: NumericDatatype, items: readonly unknown[]): Contents {
  const dtype = DTYPE_OF[datatype];
  const data = allocate(dtype, items.length);
  const write = elementWriter(dtype, data);
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    if (typeof item === 'boolean' && datatype !== 'BOOL') throw badElement(name, datatype, index, item);
    try {
      write(index, item);
    } catch (thrown) {
      throw thrown instanceof Mismatch ? badElement(name, datatype, index, item) : thrown;
    }
  }
  return { datatype, data };
}

function badElement(name: string, datatype: Datatype, index: number, item: unknown): Error {
  const shown = typeof item === 'bigint' ? `the number ${item}` : describeValue(item);
  const rounded = datatype.endsWith('INT64') && Number.isInteger(item) && Math.abs(item as number) <= 2 ** 64;
  const hint = rounded && !Number.isSafeInteger(item) ? ' Beyond 2^53 it must reach the server as plain digits.' : '';
  return badInput(name, `element ${index} is ${shown}, which ${datatype} cannot hold.${hint}`);
}

/** Reads a little-endian block, which may lie at any alignment. */
export function contentsFromBlock(header: TensorHeader, block: Buffer): Contents {
  const { name, datatype, shape } = header;
  if (datatype === 'BYTES') return { datatype, data: textsFromBlock(header, block) };
  const dtype = DTYPE_OF[datatype];
  const count = elementCount(shape);
  const size = count * DTYPE_INFO[dtype].Data.BYTES_PER_ELEMENT;
  if (block.length !== size) {
    throw badInput(name, `${datatype} ${formatShape(shape)} takes ${size} bytes, and its data has ${block.length}.`);
  }
  const index = datatype === 'BOOL' ? block.findIndex((byte) => byte > 1) : -1;
  if (index >= 0) throw badElement(name, datatype, index, block[index]);
  const data = allocate(dtype, count);
  new Uint8Array(data.buffer).set(block);
  return { datatype, data };
}

export const textOf = (bytes: Buffer): Text => (isUtf8(bytes) ? bytes.toString() : bytes);

function textsFromBlock({ name, shape }: TensorHeader, block: Buffer): Text[] {
  const count = elementCount(shape);
  const texts: Text[] = [];
  let end = 0;
  while (texts.length < count) {
    const start = end + 4;
    end = start <= block.length ? start + block.readUInt32LE(end) : Infinity;
    if (end > block.length) {
      throw badInput(name, `the data ends inside element ${texts.length} of the shape ${formatShape(shape)}.`);
    }
    texts.push(textOf(block.subarray(start, end)));
  }
  if (end < block.length) {
    throw badInput(name, `the shape ${formatShape(shape)} leaves ${plural(block.length - end, 'byte')} of data over.`);
  }
  return texts;
}

/** The opposite of `contentsFromBlock`. */
export function blockOf({ datatype, data }: Contents): Uint8Array {
  if (datatype !== 'BYTES') return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return Buffer.concat(
    data.flatMap((text) => {
      const bytes = typeof text === 'string' ? Buffer.from(text) : text;
      const length = Buffer.allocUnsafe(4);
      length.writeUInt32LE(bytes.length);
      return [length, bytes];
    }),
  );
}
