import { isPlainObject } from '../../support/objects.js';
import { plural, spellShape } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import { contentsFromBlock, contentsFromJson, type TensorHeader } from '../protocol/decode-contents.js';
import { badInput, invalid, ProtocolError, quote } from '../protocol/errors.js';
import { extentOf, MAX_NAME_LENGTH, MAX_RANK, MAX_TENSORS, type RequestLimits } from '../protocol/limits.js';
import {
  DATATYPES,
  type Datatype,
  type InferRequest,
  type NamedTensor,
  type RequestedOutput,
} from '../protocol/messages.js';
import { readJson } from './read-json.js';

type Fields = Readonly<Record<string, unknown>>;
type NamedFields = Fields & { readonly name: string };

const NO_BLOCKS = Buffer.alloc(0);
const NO_FIELDS: Fields = {};

/** With `jsonLength`, only that many bytes are JSON, and the inputs' binary blocks follow. */
export function decodeRequest(body: Buffer, jsonLength: number | undefined, limits: RequestLimits): InferRequest {
  if (jsonLength === undefined) return requestFromDocument(readJson(body, limits.maxValues), limits);
  if (jsonLength > body.length) {
    throw invalid(`Inference-Header-Content-Length is ${jsonLength}, and the body has ${plural(body.length, 'byte')}.`);
  }
  const document = readJson(body.subarray(0, jsonLength), limits.maxValues);
  return requestFromDocument(document, limits, body.subarray(jsonLength));
}

export function requestFromDocument(
  document: unknown,
  limits: RequestLimits,
  blocks: Buffer = NO_BLOCKS,
): InferRequest {
  if (!isPlainObject(document)) throw mistyped('The request', 'an object with "inputs"', document);
  const id = document.id ?? undefined;
  if (id !== undefined && typeof id !== 'string') throw mistyped('"id"', 'a string', id);
  const parameters = parametersOf(document);
  return {
    id,
    inputs: decodeInputs(entriesOf('inputs', document.inputs), blocks, limits),
    outputs: entriesOf('outputs', document.outputs ?? []).map(decodeOutput),
    binaryOutput: flagOf(parameters, 'binary_data_output') ?? false,
    timeoutMicroseconds: isCount(parameters.timeout) ? parameters.timeout : undefined,
    parameters,
  };
}

function decodeInputs(entries: readonly NamedFields[], blocks: Buffer, limits: RequestLimits): NamedTensor[] {
  let elements = 0;
  let texts = 0;
  let offset = 0;
  const inputs = entries.map((entry): NamedTensor => {
    const header = headerOf(entry);
    const { name, shape } = header;
    const count = extentOf(shape);
    elements += count;
    if (header.datatype === 'BYTES') texts += count;
    if (elements > limits.maxElements) throw overLimit(header, `${limits.maxElements} elements`);
    if (texts > limits.maxValues) throw overLimit(header, `${limits.maxValues} BYTES elements`);

    const size = parametersOf(entry).binary_data_size ?? undefined;
    const data = entry.data ?? undefined;
    if (size === undefined) {
      if (data === undefined) throw badInput(name, 'it has neither "data" nor parameters.binary_data_size.');
      return { name, shape, ...contentsFromJson(header, data) };
    }
    if (data !== undefined) throw badInput(name, 'it has both "data" and parameters.binary_data_size.');
    if (!isCount(size)) throw badInput(name, `binary_data_size must be a count, and is ${describeValue(size)}.`);
    if (size > blocks.length - offset) {
      const hint = blocks === NO_BLOCKS ? ' Send Inference-Header-Content-Length.' : '';
      throw badInput(name, `binary_data_size is ${size}, and the body has ${blocks.length - offset} left.${hint}`);
    }
    offset += size;
    return { name, shape, ...contentsFromBlock(header, blocks.subarray(offset - size, offset)) };
  });
  if (offset < blocks.length) throw invalid(`No input claims the last ${plural(blocks.length - offset, 'byte')}.`);
  return inputs;
}

function headerOf({ name, datatype, shape }: NamedFields): TensorHeader {
  if (!DATATYPES.includes(datatype as Datatype)) {
    throw badInput(name, `"datatype" must be one of ${DATATYPES.join(', ')}, and is ${describeValue(datatype)}.`);
  }
  if (!Array.isArray(shape)) throw badInput(name, `"shape" must be an array, and is ${describeValue(shape)}.`);
  if (shape.length > MAX_RANK) throw badInput(name, `the shape has more than the limit of ${MAX_RANK} axes.`);
  const axis = shape.findIndex((size) => !isCount(size));
  if (axis >= 0)
    throw badInput(name, `shape[${axis}] must be a size of 0 or more, and is ${describeValue(shape[axis])}.`);
  // JSON can spell a size as -0.
  return { name, datatype: datatype as Datatype, shape: shape.map(Math.abs) };
}

function decodeOutput(entry: NamedFields): RequestedOutput {
  const parameters = parametersOf(entry);
  const classes = parameters.classification ?? 0;
  if (!isCount(classes)) throw mistyped(`"classification" of ${quote(entry.name)}`, 'a count', classes);
  return { name: entry.name, binary: flagOf(parameters, 'binary_data'), classes: classes || undefined };
}

function entriesOf(field: string, entries: unknown): NamedFields[] {
  if (!Array.isArray(entries)) throw mistyped(`"${field}"`, 'an array', entries);
  if (entries.length > MAX_TENSORS) {
    throw new ProtocolError('too-large', `"${field}" has more than the limit of ${MAX_TENSORS} entries.`);
  }
  const names = new Set<string>();
  for (const [index, entry] of entries.entries()) {
    if (!isPlainObject(entry)) throw mistyped(`${field}[${index}]`, 'an object', entry);
    const { name } = entry;
    if (typeof name !== 'string' || name.length > MAX_NAME_LENGTH) {
      throw mistyped(`${field}[${index}].name`, `a string of at most ${MAX_NAME_LENGTH} characters`, name);
    }
    if (names.has(name)) throw invalid(`"${field}" names ${quote(name)} twice.`);
    names.add(name);
  }
  return entries;
}

function parametersOf({ name, parameters }: Fields): Fields {
  if (parameters === undefined || parameters === null) return NO_FIELDS;
  if (!isPlainObject(parameters)) {
    throw mistyped(`"parameters"${typeof name === 'string' ? ` of ${quote(name)}` : ''}`, 'an object', parameters);
  }
  if (parameters.shared_memory_region) throw new ProtocolError('unsupported', 'Shared memory is not supported.');
  return parameters;
}

function flagOf(parameters: Fields, name: string): boolean | undefined {
  const value = parameters[name] ?? undefined;
  if (value === undefined || typeof value === 'boolean') return value;
  throw mistyped(`The parameter "${name}"`, 'true or false', value);
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

function mistyped(what: string, expected: string, value: unknown): ProtocolError {
  return invalid(`${what} must be ${expected}, and is ${value === undefined ? 'missing' : describeValue(value)}.`);
}

function overLimit({ name, shape }: TensorHeader, limit: string): ProtocolError {
  return badInput(name, `the shape ${spellShape(shape)} takes the request over the limit of ${limit}.`, 'too-large');
}
