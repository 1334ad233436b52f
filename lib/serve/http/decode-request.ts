import { isPlainObject } from '../../support/objects.js';
import { plural } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import { contentsFromBlock, contentsFromJson } from '../protocol/contents.js';
import { badInput, invalid, quote } from '../protocol/errors.js';
import type { RequestLimits } from '../protocol/limits.js';
import type { InferRequest, NamedTensor } from '../protocol/messages.js';
import {
  decodeOutput,
  entriesOf,
  type Fields,
  flagOf,
  headerReader,
  isCount,
  mistyped,
  type NamedFields,
  parametersOf,
  readParameters,
} from '../protocol/read-request.js';
import { readJson } from './read-json.js';

const NO_BLOCKS = Buffer.alloc(0);

// Some clients repeat the model of the URL in the body.
const REQUEST_FIELDS = ['inputs', 'outputs', 'id', 'parameters', 'model_name', 'model_version'];
const INPUT_FIELDS = ['name', 'datatype', 'shape', 'data', 'parameters'];
const OUTPUT_FIELDS = ['name', 'parameters'];

function refuseUnknownFields(
  owner: 'The request' | 'Input' | 'Output',
  fields: Fields,
  known: readonly string[],
): void {
  for (const key in fields) {
    if (known.includes(key) || fields[key] === null) continue;
    const what = owner === 'The request' ? owner : `${owner} ${quote(fields.name as string)}`;
    throw invalid(`${what} has the field ${quote(key)}, which would be ignored. Its fields are: ${known.join(', ')}.`);
  }
}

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
  const inputs = entriesOf('inputs', document.inputs);
  refuseUnknownFields('The request', document, REQUEST_FIELDS);
  const id = document.id ?? undefined;
  if (id !== undefined && typeof id !== 'string') throw mistyped('"id"', 'a string', id);
  const parameters = parametersOf(document);
  return {
    id,
    inputs: decodeInputs(inputs, blocks, limits),
    outputs: entriesOf('outputs', document.outputs ?? []).map((entry) => {
      refuseUnknownFields('Output', entry, OUTPUT_FIELDS);
      return decodeOutput(entry);
    }),
    binaryOutput: flagOf(parameters, 'binary_data_output') ?? false,
    ...readParameters(parameters),
  };
}

function decodeInputs(entries: readonly NamedFields[], blocks: Buffer, limits: RequestLimits): NamedTensor[] {
  const headerOf = headerReader(limits);
  let offset = 0;
  const inputs = entries.map((entry): NamedTensor => {
    const header = headerOf(entry);
    refuseUnknownFields('Input', entry, INPUT_FIELDS);
    const { name, shape } = header;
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
