export type TorchErrorCode =
  | 'ERR_TORCH_ARGUMENT'
  | 'ERR_TORCH_MODEL_FILE'
  | 'ERR_TORCH_OPERATOR'
  | 'ERR_TORCH_EXECUTION'
  | 'ERR_TORCH_DEVICE'
  | 'ERR_TORCH_DEVICE_LOST'
  | 'ERR_TORCH_OUT_OF_MEMORY'
  | 'ERR_TORCH_QUEUE_FULL'
  | 'ERR_TORCH_DISPOSED'
  | 'ERR_TORCH_RUNTIME';

export interface TorchErrorDetails {
  path?: string | undefined;
  scriptTrace?: string | undefined;
  index?: number | undefined;
  cause?: unknown;
}

/** Every failure of this package. Branch on `code`; the message is for people and may change. */
export class TorchError extends Error {
  readonly code: TorchErrorCode;
  /** The value at fault, as in `inputs[0].image`. */
  declare readonly path?: string;
  /** The TorchScript traceback, where the model threw. */
  declare readonly scriptTrace?: string;
  /** Which request of a `batch` failed. */
  declare index?: number;

  constructor(code: TorchErrorCode, message: string, details: TorchErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    if (details.path !== undefined) this.path = details.path;
    if (details.scriptTrace !== undefined) this.scriptTrace = details.scriptTrace;
    if (details.index !== undefined) this.index = details.index;
  }

  static {
    Object.defineProperty(TorchError.prototype, 'name', { value: 'TorchError', writable: true, configurable: true });
  }
}

/** @internal */
export function hasCode(error: unknown, code: TorchErrorCode): boolean {
  return error instanceof TorchError && error.code === code;
}

/** @internal A text has more tokens than the model reads. OpenAI's API has an error code of its own for that. */
export class TooLongError extends TorchError {
  constructor(message: string) {
    super('ERR_TORCH_ARGUMENT', message);
  }
}
