import type { Backlog, BatchTarget, StatePlace } from '../../batching/settings/target.js';
import type { NativeCallOptions } from '../../bridge/addon.js';
import { BoundedMap } from '../../support/bounded.js';
import { remembered } from '../../support/objects.js';
import { Signature } from '../../values/schema/signature.js';
import type { Field } from '../../values/schema/types.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import type { Invoker } from '../core/invoker.js';
import { Carrier, type Carry } from './carry.js';

const known = new WeakMap<Invoker, Map<string, StepTarget>>();

/** What a step gives. `self` is the new hidden state. */
export interface StepResult {
  readonly result: unknown;
  readonly self: unknown;
}

/**
 * A method as sequences call it: a function from arguments and state to a result and state. It writes nothing, so
 * batching may merge, check and repeat its calls like any others.
 */
export class StepTarget implements BatchTarget {
  readonly stateful = false;
  readonly signature: Signature;
  readonly statePlaces: readonly StatePlace[];
  readonly carrier: Carrier;
  readonly fields: readonly Field[];
  readonly concurrency: number;
  readonly device: string;
  readonly dtype: BatchTarget['dtype'];
  readonly quantized: boolean;
  readonly maxRows: number;
  readonly watchable: boolean;

  private constructor(
    readonly invoker: Invoker,
    carries: readonly Carry[],
  ) {
    const { name, parameters, returns } = invoker.signature;
    this.fields = invoker.model.stateFields;
    const self = { name: 'self', type: { kind: 'namedtuple', name: 'State', fields: this.fields } } as const;
    this.signature = new Signature({ name, parameters: [...parameters, self], returns });
    this.carrier = new Carrier(invoker, carries);
    this.statePlaces = [...this.carrier.carries, { to: ['self'], from: ['self'] }];
    this.concurrency = this.fields.length > 0 ? 1 : invoker.model.settings.concurrency;
    this.quantized = invoker.quantized;
    ({ device: this.device, dtype: this.dtype, maxRows: this.maxRows, watchable: this.watchable } = invoker);
  }

  /** Sequences that carry the same places get the same one, and so merge. */
  static of(invoker: Invoker, carries: readonly Carry[]): StepTarget {
    const targets = remembered(known, invoker, () => new BoundedMap<string, StepTarget>(32));
    const key = JSON.stringify([invoker.model.stateFields.length, carries.map(({ to, from }) => [to, from])]);
    return remembered(targets, key, () => new StepTarget(invoker, carries));
  }

  /** The last argument is the hidden state. */
  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<StepResult> {
    return this.invoker.run(spread(args), signal, this.#options(options)) as Promise<StepResult>;
  }

  runSync(args: readonly Value[], options?: NativeCallOptions): StepResult {
    return this.invoker.runSync(spread(args), this.#options(options)) as StepResult;
  }

  widen(): undefined {}

  retain(backlog: Backlog): void {
    this.invoker.model.retain(backlog);
  }

  release(backlog: Backlog): void {
    this.invoker.model.release(backlog);
  }

  #options(options: NativeCallOptions | undefined): NativeCallOptions {
    const kept = this.carrier.keptPaths;
    const { length } = this.fields;
    const step = options?.step ?? { given: length, sealed: undefined, wanted: length };
    return { ...options, step, kept, outputs: options?.outputs && [...options.outputs, ...kept] };
  }
}

function spread(args: readonly Value[]): Value[] {
  return [...args.slice(0, -1), ...(args.at(-1) as ItemList).items];
}
