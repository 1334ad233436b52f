import { TorchError } from './errors.js';

/** Where an asynchronous call was made, so that its error can show the caller's stack and not the event loop's. */
export class CallSite {
  declare readonly stack: string;

  /** With `entry`, records only the line that called that function, at a fraction of a whole stack's cost. */
  constructor(entry?: (...args: never[]) => unknown) {
    const limit = Error.stackTraceLimit;
    // Reflect, because Error may be frozen.
    if (entry) Reflect.set(Error, 'stackTraceLimit', Math.min(limit, 1));
    Error.captureStackTrace(this, entry ?? CallSite);
    if (entry) Reflect.set(Error, 'stackTraceLimit', limit);
  }

  /** A copy of a TorchError with this stack: one failure can reach several callers. Other errors pass through. */
  adopt(error: unknown, ...inner: CallSite[]): unknown {
    if (!(error instanceof TorchError)) return error;
    const copy = new TorchError(error.code, error.message, error);
    const frames = [...inner, this].flatMap(({ stack }) => String(stack).split('\n').slice(1));
    copy.stack = [`TorchError: ${error.message}`, ...frames].join('\n');
    return copy;
  }
}
