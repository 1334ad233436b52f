export interface RequestLimits {
  /** Elements of all the inputs of one request. */
  readonly maxElements: number;
  /** JSON values in one request, and elements of BYTES: each becomes an object on the heap. */
  readonly maxValues: number;
}

export const DEFAULT_LIMITS = {
  maxBodyBytes: 64 * 2 ** 20,
  maxElements: 2 ** 25,
  maxValues: 2 ** 22,
  maxQueueSize: 1024,
  maxSequences: 1024,
} as const;

export const DEFAULT_TIMES = { drainMs: 25_000, loadTimeoutMs: 600_000, stallMs: 30_000 } as const;

/** The end of a refusal, which names the option that would have allowed the request. */
export function raise(option: keyof typeof DEFAULT_LIMITS | 'maxPendingBytes' | 'timeoutMs' | 'loadTimeoutMs'): string {
  return `The option ${option} (--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}) raises it.`;
}

/** Pipelines within pipelines. More are taken for a circle. */
export const MAX_PIPELINE_DEPTH = 16;

/** Of all in a message that is not a tensor's elements. Decoded, it can take a hundred times the memory. */
export const MAX_FIELDS_BYTES = 2 ** 20;

export const MAX_RANK = 16;

/** Room for the nested data of a tensor of the highest rank, and for parameters that we do not read. */
export const MAX_JSON_DEPTH = 32;

/** Inputs, and requested outputs, in one request. */
export const MAX_TENSORS = 4096;

export const MAX_NAME_LENGTH = 1024;

/** Elements of one answer that are written as JSON. More might not fit in a string. */
export const MAX_JSON_ELEMENTS = 2 ** 24;

/** Scores in an output that is classified. */
export const MAX_SCORES = 2 ** 22;

/** The elements that a shape counts as. An empty axis counts as one: a model may well allocate by the others. */
export function extentOf(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * Math.max(size, 1), 1);
}
