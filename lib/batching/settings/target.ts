import type { NativeCallOptions } from '../../bridge/addon.js';
import type { LockstepReport } from '../../bridge/descriptions.js';
import type { CallStyle } from '../../values/check/suggestions.js';
import type { Step } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import type { Value } from '../../values/tree/value.js';
import type { Settings } from './options.js';

/** Runs checked arguments, which it reads before it returns. Resolves to the result as callers see it. */
export type Run = (args: readonly Value[], signal?: AbortSignal) => Promise<unknown>;

export interface GroupRequest {
  readonly args: readonly Value[];
  readonly options: NativeCallOptions | undefined;
  /** Stops this request alone. Its outcome is then null. */
  readonly signal: AbortSignal | undefined;
}

/** The outcome of a request that failed. */
export class Failed {
  constructor(readonly error: unknown) {}
}

/** Calls that were accepted, and that may still have to run. */
export interface Backlog {
  /** Passes all the calls to the addon before it returns, because the model's state is about to change. */
  flush(): void;
}

/** The paths of a carried value in the arguments and in the result. A constant has no `from`. */
export interface CarryPaths {
  readonly to: readonly Step[];
  readonly from: readonly Step[] | undefined;
}

/** Everything that batching needs to know about a method. */
export interface BatchTarget {
  readonly signature: Signature;
  /** Calls that may run at once. */
  readonly concurrency: number;
  readonly device: string;
  /** Lockstep walks a graph, and a compiled package has none. */
  readonly hasGraph: boolean;
  /** The rules that the file holds. A caller's own come after them. */
  readonly storedRules?: Settings['rules'];
  /** Whether its calls write state. It can turn true later, when a method of a submodule is first asked for. */
  readonly stateful: boolean;
  /** Changes with each call that writes state which this method reads. */
  readonly stateVersion?: number;
  /** Set if the calls are steps of sequences. Each call then returns the pair of its result and the new state. */
  readonly carried?: readonly CarryPaths[];
  /** With a signal, the call is withdrawn or stopped, and the promise rejects with the signal's reason. */
  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<unknown>;
  /** Reads the requests before it returns. Resolves to a result or a `Failed` for each. */
  runGroup(requests: readonly GroupRequest[]): Promise<unknown[]>;
  /** Frees what a result holds, where its caller has given up. */
  discard?(result: unknown): void;
  /** Delays the model's disposal, and keeps `run` working, until the matching `release`. */
  retain(backlog: Backlog): void;
  release(backlog: Backlog): void;
}

/** A method that takes callers' raw requests, and checks them. */
export interface CheckingTarget extends BatchTarget {
  /** The dtype that the model was cast to. Its results are float32 all the same. */
  readonly dtype: 'float16' | 'bfloat16' | 'float32' | undefined;
  /** Its linear layers round their inputs to 8 bits. */
  readonly quantized: boolean;
  /** The most rows that one joined call may have. */
  readonly maxRows: number;
  /**
   * Throws for a bad request, and once the model is disposed. The values point at the caller's buffers.
   * With `sample`, declared shapes are taken to lack the batch axis.
   */
  check(request: unknown, style: CallStyle, sample: boolean): Value[];
  /** A copy of the method that takes a list at each of these positions, where the method takes a tuple of one. */
  widen(): { readonly positions: readonly number[]; readonly run: Run } | undefined;
  /** If this method reads state: a line for each method that writes state, naming the attributes. */
  describeState(): string[];
  lockstepReport(): LockstepReport;
}
