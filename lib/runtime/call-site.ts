import { TorchError } from './errors.js';

/** Where an asynchronous call was made, so that its error can show the caller's stack and not the event loop's. */
export class CallSite {
  declare readonly stack: string;

  constructor() {
    Error.captureStackTrace(this, CallSite);
  }

  /** A copy of a TorchError with this stack: one failure can reach several callers. Other errors pass through. */
  adopt(error: unknown): unknown {
    if (!(error instanceof TorchError)) return error;
    const copy = new TorchError(error.code, error.message, error);
    const frames = String(this.stack);
    copy.stack = `TorchError: ${error.message}${frames.includes('\n') ? frames.slice(frames.indexOf('\n')) : ''}`;
    return copy;
  }
}
