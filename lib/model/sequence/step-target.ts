import type { Backlog, BatchTarget, GroupRequest } from '../../batching/settings/target.js';
import type { NativeCallOptions } from '../../bridge/addon.js';
import { BoundedMap } from '../../support/bounded.js';
import type { Handle } from '../../support/handles.js';
import { getOrInsert } from '../../support/objects.js';
import type { Signature } from '../../values/schema/signature.js';
import { disposeResident } from '../../values/tree/resident-in.js';
import type { Value } from '../../values/tree/value.js';
import type { Invoker } from '../core/invoker.js';
import { Carrier, type Carry } from './carry.js';
import { HiddenState } from './hidden-state.js';

const known = new WeakMap<Invoker, Map<string, StepTarget>>();

/** What a step returns. The receiver owns the state, and the resident tensors in the result. */
export type StepResult = readonly [result: unknown, state: Handle<'state'> | null];

/**
 * A method as sequences call it: a function from arguments and state to a result and a new state. It writes nothing, so
 * its calls can be grouped like any others. Each call's state is in its options.
 */
export class StepTarget implements BatchTarget {
  readonly stateful = false;
  readonly signature: Signature;
  readonly carrier: Carrier;
  readonly carried: readonly Carry[];
  readonly concurrency: number;
  readonly device: string;
  readonly hasGraph: boolean;

  private constructor(
    readonly invoker: Invoker,
    carries: readonly Carry[],
  ) {
    const { state, settings } = invoker.model;
    this.carrier = new Carrier(invoker, carries);
    this.carried = this.carrier.carries;
    this.concurrency = state.writingMethods.length > 0 ? 1 : settings.concurrency;
    ({ signature: this.signature, device: this.device, hasGraph: this.hasGraph } = invoker);
  }

  /** Sequences with the same carry paths get the same StepTarget, and therefore share a batcher's queue. */
  static of(invoker: Invoker, carries: readonly Carry[]): StepTarget {
    const targets = getOrInsert(known, invoker, () => new BoundedMap<string, StepTarget>(32));
    const key = JSON.stringify(carries.map(({ to, from }) => [to, from]));
    return getOrInsert(targets, key, () => new StepTarget(invoker, carries));
  }

  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<StepResult> {
    return this.invoker.run(args, signal, options) as Promise<StepResult>;
  }

  runSync(args: readonly Value[], options: NativeCallOptions): StepResult {
    return this.invoker.runSync(args, options) as StepResult;
  }

  runGroup(requests: readonly GroupRequest[]): Promise<unknown[]> {
    return this.invoker.runGroup(requests);
  }

  /** Null is the outcome of a step that was stopped. */
  discard(outcome: StepResult | null): void {
    if (!outcome) return;
    disposeResident(outcome[0]);
    new HiddenState(outcome[1]).release();
  }

  retain(backlog: Backlog): void {
    this.invoker.model.retain(backlog);
  }

  release(backlog: Backlog): void {
    this.invoker.model.release(backlog);
  }
}
