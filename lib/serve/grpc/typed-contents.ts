// Converts InferTensorContents directly to and from typed arrays. A general protobuf decoder would allocate an object
// for each 64-bit element, and would decode a whole list before its length could be checked against the shape.
import { Reader, Writer } from 'protobufjs';
import { formatShape, plural } from '../../support/text.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { allocate } from '../../values/tensor/elements.js';
import { blockOf, contentsFromBlock, type TensorHeader, textOf } from '../protocol/contents.js';
import { badInput } from '../protocol/errors.js';
import { type Contents, type Datatype, DTYPE_OF, type NumericDatatype, type Text } from '../protocol/messages.js';

/** The fields of InferTensorContents, in the order of their field numbers, which start at 1. */
const FIELDS = ['bool', 'int', 'int64', 'uint', 'uint64', 'fp32', 'fp64', 'bytes'] as const;

/** FP16 and BF16 have no typed field. */
const FIELD_OF: Partial<Record<Datatype, (typeof FIELDS)[number]>> = {
  BOOL: 'bool',
  INT8: 'int',
  INT16: 'int',
  INT32: 'int',
  INT64: 'int64',
  UINT8: 'uint',
  UINT16: 'uint',
  UINT32: 'uint',
  UINT64: 'uint64',
  FP32: 'fp32',
  FP64: 'fp64',
  BYTES: 'bytes',
};

const LENGTH_DELIMITED = 2;
const FIXED_WIRE_TYPE: Partial<Record<Datatype, number>> = { FP32: 5, FP64: 1 };

export const hasTypedForm = (datatype: Datatype) => FIELD_OF[datatype] !== undefined;

/** Calls `take` with each run of elements. Writers pack a field into one run, but may also send elements one by one. */
function forEachRun({ name, datatype }: TensorHeader, message: Buffer, take: (run: Buffer) => void): void {
  const field = FIELD_OF[datatype];
  if (!field) throw badInput(name, `${datatype} has no typed contents. Send it in raw_input_contents.`);
  const reader = Reader.create(message);
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    const [given, wireType] = [FIELDS[(tag >>> 3) - 1], tag & 7];
    const start = reader.pos;
    if (given && given !== field)
      throw badInput(name, `${datatype} goes in ${field}_contents, and not in ${given}_contents.`);
    if (given && wireType === LENGTH_DELIMITED) {
      take(reader.bytes() as Buffer);
      continue;
    }
    if (given && (datatype === 'BYTES' || wireType !== (FIXED_WIRE_TYPE[datatype] ?? 0)))
      throw new RangeError('wrong wire type');
    reader.skipType(wireType);
    if (given) take(message.subarray(start, reader.pos));
  }
}

function wrongCount({ name, shape }: TensorHeader, got: number | string): Error {
  return badInput(
    name,
    `the shape ${formatShape(shape)} needs ${plural(elementCount(shape), 'element')}, and its contents have ${got}.`,
  );
}

/** Throws a plain Error where the message is malformed. */
export function readTypedContents(header: TensorHeader, message: Buffer): Contents {
  const { datatype, shape } = header;
  const count = elementCount(shape);
  // Each element takes at least a byte, so a short message cannot ask for a large allocation.
  const room = Math.min(count, message.length);
  if (datatype === 'BYTES') {
    const data: Text[] = [];
    forEachRun(header, message, (run) => {
      if (data.push(textOf(run)) > count) throw wrongCount(header, 'more');
    });
    if (data.length < count) throw wrongCount(header, data.length);
    return { datatype, data };
  }
  if (datatype !== 'FP32' && datatype !== 'FP64') return readIntegers(header, message, room);
  const width = datatype === 'FP32' ? 4 : 8;
  const block = Buffer.allocUnsafe(Math.min(count * width, message.length));
  let size = 0;
  forEachRun(header, message, (run) => {
    if (size + run.length > block.length) throw wrongCount(header, 'more');
    size += run.copy(block, size);
  });
  if (size < count * width) throw wrongCount(header, Math.floor(size / width));
  return contentsFromBlock(header, block);
}

function readIntegers(header: TensorHeader, message: Buffer, room: number): Contents {
  const datatype = header.datatype as NumericDatatype;
  const field = FIELD_OF[datatype];
  const data = allocate(DTYPE_OF[datatype], room);
  const halves = field?.endsWith('64') && new Int32Array(data.buffer);
  let index = 0;
  forEachRun(header, message, (run) => {
    for (const reader = Reader.create(run); reader.pos < reader.len; index++) {
      if (index === room) throw wrongCount(header, 'more');
      if (halves) {
        const { low, high } = reader.int64();
        halves[2 * index] = low;
        halves[2 * index + 1] = high;
        continue;
      }
      const value = field === 'bool' ? Number(reader.bool()) : field === 'int' ? reader.int32() : reader.uint32();
      data[index] = value;
      if (data[index] !== value)
        throw badInput(header.name, `element ${index} is the number ${value}, which ${datatype} cannot hold.`);
    }
  });
  if (index < elementCount(header.shape)) throw wrongCount(header, index);
  return { datatype, data };
}

export function writeTypedContents(contents: Contents): Uint8Array {
  const { datatype, data } = contents;
  const field = FIELD_OF[datatype] as (typeof FIELDS)[number];
  const tag = ((FIELDS.indexOf(field) + 1) << 3) | LENGTH_DELIMITED;
  const writer = Writer.create();
  if (datatype === 'BYTES') {
    for (const text of data) writer.uint32(tag).bytes(typeof text === 'string' ? Buffer.from(text) : text);
    return writer.finish();
  }
  // The packed encoding of booleans and floats is the same as their layout in memory.
  if (field === 'bool' || field.startsWith('fp')) return writer.uint32(tag).bytes(blockOf(contents)).finish();
  writer.uint32(tag).fork();
  for (const value of data) {
    if (typeof value === 'bigint') {
      writer.int64({
        low: Number(BigInt.asIntN(32, value)),
        high: Number(BigInt.asIntN(32, value >> 32n)),
        unsigned: false,
      });
    } else if (field === 'int') writer.int32(value);
    else writer.uint32(value);
  }
  return writer.ldelim().finish();
}
