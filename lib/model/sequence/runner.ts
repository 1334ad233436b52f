import type { StepBatcher } from '../../batching/batcher.js';
import { TorchError } from '../../support/errors.js';
import type { CallStyle } from '../../values/check/suggestions.js';
import type { Invoker } from '../core/invoker.js';
import type { NativeModel } from '../core/native-model.js';
import type { Carry } from './carry.js';
import { releaseState, retainState, type SequenceState } from './sequence-state.js';
import { SerialQueue } from './serial-queue.js';
import { Step, type StepOptions, type StepOwner } from './step.js';
import { StepTarget } from './step-target.js';

/** What a sequence and its forks have in common. */
export interface SequenceSetup {
  readonly model: NativeModel;
  readonly open: (path: string) => Invoker;
  readonly batcher: StepBatcher | undefined;
  readonly carries: readonly Carry[];
}

/** Holds one sequence's state and runs its steps in order. `Sequence` is the public wrapper. */
export class SequenceRunner implements StepOwner {
  readonly setup: SequenceSetup;
  readonly #initial: SequenceState;
  readonly #queue: SerialQueue;
  #state: SequenceState | undefined;
  #lastTarget: StepTarget | undefined;
  #disposal: Promise<void> | undefined;

  /** Takes ownership of `initial`. */
  constructor(setup: SequenceSetup, initial: SequenceState) {
    this.setup = setup;
    this.#initial = initial;
    this.#state = retainState(initial);
    this.#queue = new SerialQueue(setup.model);
  }

  get disposed(): boolean {
    return this.#disposal !== undefined;
  }

  assertOpen(): void {
    if (this.#disposal) throw new TorchError('ERR_TORCH_DISPOSED', 'This Sequence was disposed. Make a new one.');
    this.setup.model.assertOpen();
  }

  read(): SequenceState {
    return this.#state as SequenceState;
  }

  write(state: SequenceState | undefined): void {
    releaseState(this.#state);
    this.#state = state;
  }

  call(invoker: Invoker, request: unknown, style: CallStyle, options: StepOptions): Promise<unknown> {
    const before = this.#queue.isIdle ? this.#state : undefined;
    const step = this.#stepOf(invoker, request, style, options, before ?? this.#initial);
    this.#batcherOf(invoker)?.assertOpen();
    options.signal?.throwIfAborted();
    // A getter in the request may have made a call of its own.
    const answer = step.answer(!this.#queue.isIdle || before !== this.#state);
    this.#queue.add(step);
    return answer;
  }

  callSync(invoker: Invoker, args: unknown[]): unknown {
    this.assertOpen();
    this.#queue.catchUp();
    return this.#stepOf(invoker, args, 'call', {}, this.read()).runSync();
  }

  attribute(path: string): unknown {
    this.assertOpen();
    this.#queue.catchUp();
    return this.setup.model.attribute(path, { kind: 'step', state: this.read().hidden.handle });
  }

  reset(): void {
    this.assertOpen();
    this.#queue.afterwards(() => this.write(retainState(this.#initial)));
  }

  fork(): SequenceRunner {
    this.assertOpen();
    const fork = new SequenceRunner(this.setup, retainState(this.#initial));
    let proceed = () => {};
    if (!this.#queue.isIdle) {
      const start = (done: () => void) => {
        proceed = done;
      };
      fork.#queue.add({ start, finishNow: () => this.#queue.catchUp() });
    }
    this.#queue.afterwards(() => {
      fork.write(retainState(this.read()));
      proceed();
    });
    return fork;
  }

  dispose(): Promise<void> {
    this.#disposal ??= new Promise((resolve) =>
      this.#queue.afterwards(() => {
        this.write(undefined);
        releaseState(this.#initial);
        resolve();
      }),
    );
    return this.#disposal;
  }

  /** A batcher serves only the method that it was made for. */
  #batcherOf(invoker: Invoker): StepBatcher | undefined {
    const { batcher } = this.setup;
    return (batcher?.target as Invoker | undefined)?.copies.includes(invoker) ? batcher : undefined;
  }

  #stepOf(invoker: Invoker, request: unknown, style: CallStyle, options: StepOptions, state: SequenceState) {
    this.assertOpen();
    const last = this.#lastTarget;
    const target = last?.invoker === invoker ? last : StepTarget.of(invoker, this.setup.carries);
    this.#lastTarget = target;
    const step = new Step(this, target, this.#batcherOf(invoker), options, request, style, state.carried);
    // A getter in the request may have disposed of the sequence or the model.
    this.assertOpen();
    return step;
  }
}
