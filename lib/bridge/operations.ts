import { isMainThread } from 'node:worker_threads';
import { onAbort } from '../support/abort.js';
import { CallSite } from '../support/call-site.js';
import { addon, type Outcome, type Ticket } from './addon.js';
import { type Failure, toError } from './failures.js';
import { readValue } from './reader.js';
import { sharedTape } from './tape.js';

export interface OperationOptions {
  /** Called when an asynchronous operation has succeeded. */
  onResult?: (() => void) | undefined;
  /** The model that returned class instances belong to. */
  readonly owner?: object | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Adds the caller's context to a failure. */
  readonly explain?: ((failure: Failure) => Failure) | undefined;
}

interface Pending {
  readonly resolve: (value: unknown) => void;
  readonly reject: (reason: unknown) => void;
  readonly options: OperationOptions;
  readonly site: CallSite;
  stopListening: (() => void) | undefined;
}

const pending = new Map<Ticket, Pending>();
let lastTicket = 0;
let attached = false;

function attach(): void {
  addon().attach(sharedTape.buffer, complete, (code, message) => process.emitWarning(message, { code }), isMainThread);
  attached = true;
}

function resultOf(outcome: Outcome, { owner, explain }: OperationOptions): unknown {
  if (outcome !== undefined && !Array.isArray(outcome)) throw toError(explain?.(outcome) ?? outcome);
  return readValue(outcome, owner);
}

function complete(ticket: Ticket, outcome: Outcome): void {
  const operation = pending.get(ticket);
  if (!operation) return;
  pending.delete(ticket);
  operation.stopListening?.();
  try {
    operation.resolve(resultOf(outcome, operation.options));
    operation.options.onResult?.();
  } catch (error) {
    operation.reject(operation.site.adopt(error));
  }
}

/** The ticket of this thread's latest asynchronous operation, or undefined while any operation is pending. */
export function lastEndedTicket(): Ticket | undefined {
  return pending.size === 0 ? lastTicket : undefined;
}

/** Runs a native operation on this thread and returns its value. */
export function performSync(start: (ticket: Ticket) => Outcome, options: OperationOptions = {}): unknown {
  if (!attached) attach();
  return resultOf(start(0), options);
}

/** Starts a native operation on an inference thread. */
export function perform(start: (ticket: Ticket) => Outcome, options: OperationOptions = {}): Promise<unknown> {
  return new Promise((resolve, reject) => {
    if (!attached) attach();
    const { signal } = options;
    signal?.throwIfAborted();
    const ticket = ++lastTicket;
    const refusal = start(ticket);
    if (refusal !== undefined && !Array.isArray(refusal)) throw toError(refusal);
    // The stack is captured after the start, while the inference thread is already at work.
    const operation: Pending = { resolve, reject, options, site: new CallSite(), stopListening: undefined };
    pending.set(ticket, operation);
    if (!signal) return;
    operation.stopListening = onAbort(signal, () => {
      pending.delete(ticket);
      addon().cancel(ticket);
      reject(signal.reason);
    });
  });
}
