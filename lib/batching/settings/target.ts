import type { NativeCallOptions } from '../../bridge/addon.js';
import type { CallStyle } from '../../values/check/suggestions.js';
import type { Step } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import type { Value } from '../../values/tree/value.js';
import type { Settings } from './options.js';

/** Runs checked arguments, which it reads before it returns. Resolves to the result as callers see it. */
export type Run = (args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions) => Promise<unknown>;

/** Calls that were accepted, and that may still have to run. */
export interface Backlog {
  /** Passes them all to the model before it returns, since its state is about to change. */
  handOver(): void;
}

/** Where a part of a sequence's state goes in, and where it comes out again. A constant never comes out. */
export interface StatePlace {
  readonly to: readonly Step[];
  readonly from: readonly Step[] | undefined;
}

/** All that batching knows of a method. */
export interface BatchTarget {
  readonly signature: Signature;
  /** Calls that may run at once. */
  readonly concurrency: number;
  /** The dtype that the model was cast to. Its results are float32 all the same. */
  readonly dtype: 'float16' | 'bfloat16' | 'float32' | undefined;
  /** Its linear layers round to int8. */
  readonly quantized?: boolean;
  /** Where the model runs. Rounding is coarser on CUDA. */
  readonly device: string;
  /** The largest batch that a compiled model takes. */
  readonly maxRows?: number | undefined;
  /** The rules that the file holds. A caller's own come after them. */
  readonly storedRules?: Settings['rules'];
  /** Whether `run` takes the `watch` option. Compiled code has no operators to watch. */
  readonly watchable?: boolean;
  /** Whether its calls write state. It can turn true later, when a method of a submodule is first asked for. */
  readonly stateful: boolean;
  /** Changes with each call that writes state which this method reads. */
  readonly stateVersion?: number;
  /**
   * Set where the calls are steps of sequences. The module's state is then a last parameter, `self`, and a call gives
   * `{ result, self }`. Whoever receives that owns the kept tensors in it.
   */
  readonly statePlaces?: readonly StatePlace[];
  /** Which methods write which attributes, where this one is concerned. */
  describeState?(): string[];
  /** With a signal, the call is withdrawn or stopped, and the promise rejects with the signal's reason. */
  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<unknown>;
  /** A copy of the method that takes a list at each of these positions, where the method takes a tuple of one. */
  widen(): { readonly positions: readonly number[]; readonly run: Run } | undefined;
  /** Holds off the model's disposal, and keeps `run` working, until the matching `release`. */
  retain(backlog: Backlog): void;
  release(backlog: Backlog): void;
}

/** A method that callers' requests go to as they are. */
export interface CheckingTarget extends BatchTarget {
  /**
   * Throws for a bad request, and once the model is disposed. The values point at the caller's buffers.
   * With `sample`, declared shapes are taken to lack the batch axis.
   */
  check(request: unknown, style: CallStyle, sample: boolean): Value[];
}
