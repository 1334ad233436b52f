// Converts ModelInferRequest and ModelInferResponse from and to the server's transport-neutral messages.
import { type Long, Reader, type Type } from 'protobufjs';
import { setOwn } from '../../support/objects.js';
import { messageOf, plural } from '../../support/text.js';
import { blockOf, contentsFromBlock } from '../protocol/contents.js';
import { badInput, invalid, ProtocolError } from '../protocol/errors.js';
import { MAX_FIELDS_BYTES, type RequestLimits } from '../protocol/limits.js';
import type { InferRequest, InferResponse, NamedTensor } from '../protocol/messages.js';
import {
  decodeOutput,
  entriesOf,
  flagOf,
  headerReader,
  parametersOf,
  readParameters,
} from '../protocol/read-request.js';
import { messageType } from './schema.js';
import { hasTypedForm, readTypedContents, writeTypedContents } from './typed-contents.js';

type Parameters = Record<string, { choice?: string } & Record<string, unknown>>;

export interface InferMessage {
  model_name: string;
  model_version: string;
  id: string;
  parameters: Parameters;
  inputs: { name: string; datatype: string; shape: Long[]; parameters: Parameters; contents: Buffer[] }[];
  outputs: { name: string; parameters: Parameters }[];
  raw_input_contents: Buffer[];
}

const INFER_REQUEST = messageType('InferRequest');

/** Runs a protobuf reader, and reports its failure as the client's error. */
function reading<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof ProtocolError ? error : invalid(`The message is not valid protobuf: ${messageOf(error)}.`);
  }
}

const tooManyFields = () =>
  new ProtocolError(
    'too-large',
    `The message has more than the limit of ${MAX_FIELDS_BYTES} bytes outside its tensors' contents.`,
  );

export function readMessage<T>(type: Type, bytes: Buffer): T {
  if (bytes.length > MAX_FIELDS_BYTES) throw tooManyFields();
  return reading(() => type.decode(bytes) as T);
}

export function readInferMessage(bytes: Buffer): InferMessage {
  return reading(() => {
    if (bytes.length > MAX_FIELDS_BYTES) assertFewFields(bytes);
    return INFER_REQUEST.decode(bytes) as unknown as InferMessage;
  });
}

/** The tags of `inputs`, of an input's `contents`, and of `raw_input_contents`. */
const [INPUT, CONTENTS, RAW_CONTENTS] = [5, 5, 7].map((field) => (field << 3) | 2);

function assertFewFields(bytes: Buffer): void {
  let fieldBytes = 0;
  const walk = (message: Uint8Array, isInput: boolean) => {
    for (const reader = Reader.create(message); reader.pos < reader.len; ) {
      const start = reader.pos;
      const tag = reader.uint32();
      let apart = 0;
      if (tag === (isInput ? CONTENTS : RAW_CONTENTS) || (!isInput && tag === INPUT)) {
        const inner = reader.bytes();
        apart = inner.length;
        if (!isInput && tag === INPUT) walk(inner, true);
      } else reader.skipType(tag & 7);
      fieldBytes += reader.pos - start - apart;
      if (fieldBytes > MAX_FIELDS_BYTES) throw tooManyFields();
    }
  };
  walk(bytes, false);
}

/** Converts a 64-bit integer as the JSON reader does: to a number, or to a bigint beyond 2^53. */
function integerOf({ low, high, unsigned }: Long): number | bigint {
  if (high === 0) return low >>> 0;
  const exact = (BigInt(unsigned ? high >>> 0 : high) << 32n) | BigInt(low >>> 0);
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : exact;
}

function plainParameters(parameters: Parameters): Record<string, unknown> | undefined {
  let plain: Record<string, unknown> | undefined;
  for (const [key, parameter] of Object.entries(parameters)) {
    if (!parameter?.choice) continue;
    const value = parameter[parameter.choice];
    plain ??= {};
    setOwn(plain, key, typeof value === 'object' ? integerOf(value as Long) : value);
  }
  return plain;
}

export function decodeRequest(message: InferMessage, limits: RequestLimits): InferRequest {
  const raw = message.raw_input_contents;
  if (raw.length > 0 && raw.length !== message.inputs.length) {
    throw invalid(
      `The request has ${plural(message.inputs.length, 'input')} and ${raw.length} raw_input_contents. Send one for each, or none.`,
    );
  }
  const headerOf = headerReader(limits);
  const entries = message.inputs.map(({ name, datatype, shape, parameters, contents }) => {
    return { name, datatype, shape: shape.map(integerOf), parameters: plainParameters(parameters), contents };
  });
  const inputs = entriesOf('inputs', entries).map((entry, index): NamedTensor => {
    parametersOf(entry);
    const header = headerOf(entry);
    const parts = entry.contents as Buffer[];
    const typed = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    const block = raw[index];
    if (block && typed.length > 0) throw badInput(entry.name, 'it has both contents and raw_input_contents.');
    return {
      ...header,
      ...(block ? contentsFromBlock(header, block) : reading(() => readTypedContents(header, typed))),
    };
  });
  const outputs = message.outputs.map(({ name, parameters }) => ({ name, parameters: plainParameters(parameters) }));
  const parameters = parametersOf({ parameters: plainParameters(message.parameters) });
  return {
    id: message.id || undefined,
    inputs,
    outputs: entriesOf('outputs', outputs).map(decodeOutput),
    // Triton always answers in raw contents, and its clients look nowhere else.
    binaryOutput: flagOf(parameters, 'binary_data_output') ?? true,
    ...readParameters(parameters),
  };
}

/** The fields of a ModelInferResponse. The protocol lets no answer mix raw and typed contents. */
export function encodeResponse(
  { id, binaryOutput }: InferRequest,
  { modelName, modelVersion, outputs }: InferResponse,
) {
  const isRaw = binaryOutput || !outputs.every(({ datatype }) => hasTypedForm(datatype));
  return {
    model_name: modelName,
    model_version: modelVersion,
    id,
    outputs: isRaw ? outputs : outputs.map((output) => ({ ...output, contents: writeTypedContents(output) })),
    raw_output_contents: isRaw ? outputs.map(blockOf) : [],
  };
}
