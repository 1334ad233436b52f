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
  /** None asks for all. */
  readonly outputs: readonly RequestedOutput[];
  readonly binaryOutput: boolean;
  readonly timeoutMicroseconds: number | undefined;
  /** As the client sent them, those above included. */
  readonly parameters: Readonly<Record<string, unknown>>;
}

/** The parameters that the protocol and Triton's extensions define. The route decides whether an answer streams. */
export const PROTOCOL_PARAMETER = /^(sequence_(id|start|end)|stream|priority|timeout|binary_data_output|triton_\w+)$/;

/** A request that the server makes itself. */
export function requestOf(
  inputs: readonly NamedTensor[],
  outputs: readonly string[] = [],
  { id, parameters = {} }: Partial<InferRequest> = {},
): InferRequest {
  const asked = outputs.map((name) => ({ name, binary: undefined, classes: undefined }));
  return { id, inputs, outputs: asked, binaryOutput: false, timeoutMicroseconds: undefined, parameters };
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
  /** Set where nothing says the datatype or the rank, which the protocol has no way to leave out. */
  readonly parameters?: { readonly assumed: true };
}

export function describeTensor(name: string, datatype?: Datatype, shape?: readonly number[]): TensorMetadata {
  if (datatype && shape) return { name, datatype, shape };
  return { name, datatype: datatype ?? 'FP32', shape: shape ?? [-1], parameters: { assumed: true } };
}

/** For another thread. A message carries the whole buffer that a view lies in, which may hold far more. */
export function compact(tensor: NamedTensor): NamedTensor {
  if (tensor.datatype === 'BYTES') {
    return { ...tensor, data: tensor.data.map((text) => (typeof text === 'string' ? text : new Uint8Array(text))) };
  }
  const { data } = tensor;
  return data.byteLength === data.buffer.byteLength ? tensor : { ...tensor, data: data.slice() };
}
