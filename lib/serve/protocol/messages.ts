import type { DType, TensorData } from '../../values/tensor/dtypes.js';

export const DTYPE_OF = {
  BOOL: 'bool',
  UINT8: 'uint8',
  UINT16: 'uint16',
  UINT32: 'uint32',
  UINT64: 'uint64',
  INT8: 'int8',
  INT16: 'int16',
  INT32: 'int32',
  INT64: 'int64',
  FP16: 'float16',
  BF16: 'bfloat16',
  FP32: 'float32',
  FP64: 'float64',
} as const satisfies Record<string, DType>;

export type NumericDatatype = keyof typeof DTYPE_OF;
export type Datatype = NumericDatatype | 'BYTES';

export const DATATYPES = [...Object.keys(DTYPE_OF), 'BYTES'] as readonly Datatype[];

/** The protocol has no complex numbers, so they travel as pairs of their parts. */
export const DATATYPE_OF = {
  ...Object.fromEntries(Object.entries(DTYPE_OF).map(([datatype, dtype]) => [dtype, datatype])),
  complex64: 'FP32',
  complex128: 'FP64',
} as Readonly<Record<DType, NumericDatatype>>;

/** An element of BYTES: a string where it is UTF-8. */
export type Text = string | Uint8Array;

export type Contents =
  | { readonly datatype: NumericDatatype; readonly data: TensorData }
  | { readonly datatype: 'BYTES'; readonly data: readonly Text[] };

export type NamedTensor = Contents & { readonly name: string; readonly shape: readonly number[] };

export interface RequestedOutput {
  readonly name: string;
  readonly binary: boolean | undefined;
  /** How many of the best classes to send in place of the scores. */
  readonly classes: number | undefined;
}

export interface InferRequest {
  readonly id: string | undefined;
  readonly inputs: readonly NamedTensor[];
  /** An empty list asks for all outputs. */
  readonly outputs: readonly RequestedOutput[];
  readonly binaryOutput: boolean;
  readonly timeoutMicroseconds: number | undefined;
  /** All the client's parameters, including those that `binaryOutput` and `timeoutMicroseconds` were read from. */
  readonly parameters: Readonly<Record<string, unknown>>;
  /**
   * Set by OpenAI's routes, whose fields no config describes. The response then has every output, whatever the config
   * lists, and also `prompt_tokens`. With the parameter `logprobs`, it has each token's JSON in `tokens`.
   */
  readonly isDetailed?: boolean | undefined;
}

/** The parameters that the protocol and Triton define. `stream` is accepted, but only the route decides streaming. */
export const PROTOCOL_PARAMETER = /^(sequence_(id|start|end)|stream|priority|timeout|binary_data_output|triton_\w+)$/;

/** A request that the server makes itself. */
export function requestOf(
  inputs: readonly NamedTensor[],
  outputs: readonly string[] = [],
  { id, parameters = {}, isDetailed }: Partial<InferRequest> = {},
): InferRequest {
  const asked = outputs.map((name) => ({ name, binary: undefined, classes: undefined }));
  return { id, inputs, outputs: asked, binaryOutput: false, timeoutMicroseconds: undefined, parameters, isDetailed };
}

export interface InferResponse {
  readonly modelName: string;
  readonly modelVersion: string;
  /** In the order of the request's outputs, where it lists any. */
  readonly outputs: readonly NamedTensor[];
}

export interface TensorMetadata {
  readonly name: string;
  readonly datatype: Datatype;
  readonly shape: readonly number[];
  /** Set if the datatype or rank is unknown. The protocol requires both, so the values above are then placeholders. */
  readonly parameters?: { readonly assumed: true };
}

export function describeTensor(name: string, datatype?: Datatype, shape?: readonly number[]): TensorMetadata {
  if (datatype && shape) return { name, datatype, shape };
  return { name, datatype: datatype ?? 'FP32', shape: shape ?? [-1], parameters: { assumed: true } };
}

/** Prepares a tensor for another thread. postMessage clones a view's whole buffer, so small views are copied out. */
export function compact(tensor: NamedTensor): NamedTensor {
  if (tensor.datatype === 'BYTES') {
    return { ...tensor, data: tensor.data.map((text) => (typeof text === 'string' ? text : new Uint8Array(text))) };
  }
  const { data } = tensor;
  return data.byteLength === data.buffer.byteLength ? tensor : { ...tensor, data: data.slice() };
}

/** Whether a request gives a task its raw input, such as a text, and not the model its tensors. */
export const isRaw = ({ inputs }: InferRequest, raw: readonly TensorMetadata[] = []): boolean =>
  inputs.some(({ name, datatype }) => datatype === 'BYTES' && raw.some((each) => each.name === name));
