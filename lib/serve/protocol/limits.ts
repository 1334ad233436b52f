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

/** The sentence of an error message that names the option which raises the limit. */
export function howToRaise(
  option: keyof typeof DEFAULT_LIMITS | 'maxPendingBytes' | 'timeoutMs' | 'loadTimeoutMs',
): string {
  return `The option ${option} (--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}) raises it.`;
}

/** How deeply pipelines may nest. Deeper nesting is assumed to be a cycle. */
export const MAX_PIPELINE_DEPTH = 16;

/** The bytes of a message other than tensor elements. Decoding them can take a hundred times as much memory. */
export const MAX_FIELDS_BYTES = 2 ** 20;

export const MAX_RANK = 16;

/** Room for the nested data of a tensor of the highest rank, and for parameters that we do not read. */
export const MAX_JSON_DEPTH = 32;

/** Inputs, and requested outputs, in one request. */
export const MAX_TENSORS = 4096;

/** Texts or pictures in one request to a task. It is OpenAI's limit on the inputs of an embeddings request. */
export const MAX_TASK_ITEMS = 2048;

export const MAX_NAME_LENGTH = 1024;

/** Elements of one answer that are written as JSON. More might not fit in a string. */
export const MAX_JSON_ELEMENTS = 2 ** 24;

/** Scores in an output that is classified. */
export const MAX_SCORES = 2 ** 22;

/** A shape's element count for limits. An empty axis counts as 1, since a model may allocate by the other axes. */
export function extentOf(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * Math.max(size, 1), 1);
}
