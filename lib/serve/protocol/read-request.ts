// Checks of a request's fields that HTTP and gRPC share.
import { isPlainObject } from '../../support/objects.js';
import { formatShape } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import type { TensorHeader } from './contents.js';
import { badInput, invalid, ProtocolError, quote } from './errors.js';
import { extentOf, howToRaise, MAX_NAME_LENGTH, MAX_RANK, MAX_TENSORS, type RequestLimits } from './limits.js';
import { DATATYPES, type Datatype, type InferRequest, type RequestedOutput } from './messages.js';

export type Fields = Readonly<Record<string, unknown>>;
export type NamedFields = Fields & { readonly name: string };

const NO_FIELDS: Fields = {};

/** Returns a reader for the input headers of one request, which refuses the input that takes a total over its limit. */
export function headerReader({ maxElements, maxValues }: RequestLimits): (entry: NamedFields) => TensorHeader {
  let elements = 0;
  let texts = 0;
  return (entry) => {
    const header = headerOf(entry);
    const count = extentOf(header.shape);
    elements += count;
    if (header.datatype === 'BYTES') texts += count;
    if (elements > maxElements) throw overLimit(header, `${maxElements} elements. ${howToRaise('maxElements')}`);
    if (texts > maxValues) throw overLimit(header, `${maxValues} BYTES elements. ${howToRaise('maxValues')}`);
    return header;
  };
}

/** The protocol's parameters are strings, numbers and booleans. Unless `mayNest`, other values are dropped. */
export function readParameters(
  given: Fields,
  mayNest = false,
): Pick<InferRequest, 'parameters' | 'timeoutMicroseconds'> {
  if (given === NO_FIELDS) return { parameters: given, timeoutMicroseconds: undefined };
  const entries = Object.entries(given);
  if (entries.length > MAX_TENSORS) throw tooMany('parameters');
  return {
    parameters: mayNest ? given : Object.fromEntries(entries.filter(([, value]) => typeof value !== 'object')),
    timeoutMicroseconds: isCount(given.timeout) ? given.timeout : undefined,
  };
}

function tooMany(field: string): ProtocolError {
  return new ProtocolError('too-large', `"${field}" has more than the limit of ${MAX_TENSORS} entries.`);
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
  // Math.abs turns a size of -0, which JSON allows, into 0.
  return { name, datatype: datatype as Datatype, shape: shape.map(Math.abs) };
}

export function decodeOutput(entry: NamedFields): RequestedOutput {
  const parameters = parametersOf(entry);
  const classes = parameters.classification ?? 0;
  if (!isCount(classes)) throw mistyped(`"classification" of ${quote(entry.name)}`, 'a count', classes);
  return { name: entry.name, binary: flagOf(parameters, 'binary_data'), classes: classes || undefined };
}

export function entriesOf(field: string, entries: unknown): NamedFields[] {
  if (!Array.isArray(entries)) throw mistyped(`"${field}"`, 'an array', entries);
  if (entries.length > MAX_TENSORS) throw tooMany(field);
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

export function parametersOf({ name, parameters }: Fields): Fields {
  if (parameters === undefined || parameters === null) return NO_FIELDS;
  if (!isPlainObject(parameters)) {
    throw mistyped(`"parameters"${typeof name === 'string' ? ` of ${quote(name)}` : ''}`, 'an object', parameters);
  }
  if (parameters.shared_memory_region) throw new ProtocolError('unsupported', 'Shared memory is not supported.');
  return parameters;
}

export function flagOf(parameters: Fields, name: string): boolean | undefined {
  const value = parameters[name] ?? undefined;
  if (value === undefined || typeof value === 'boolean') return value;
  throw mistyped(`The parameter "${name}"`, 'true or false', value);
}

export function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

export function mistyped(what: string, expected: string, value: unknown): ProtocolError {
  return invalid(`${what} must be ${expected}, and is ${value === undefined ? 'missing' : describeValue(value)}.`);
}

function overLimit({ name, shape }: TensorHeader, limit: string): ProtocolError {
  return badInput(name, `the shape ${formatShape(shape)} takes the request over the limit of ${limit}`, 'too-large');
}
