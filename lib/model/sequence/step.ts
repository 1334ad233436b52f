import type { StepBatcher } from '../../batching/batcher.js';
import { deliver } from '../../batching/deliver.js';
import type { readRunOptions } from '../../batching/settings/run-options.js';
import type { CommonCallOptions, StepCall } from '../../bridge/addon.js';
import { onAbort } from '../../support/abort.js';
import { hasCode } from '../../support/errors.js';
import type { CallStyle } from '../../values/check/suggestions.js';
import { reading } from '../../values/input/mismatch.js';
import type { Tensor } from '../../values/tensor/tensor.js';
import { assertOutputExists } from '../../values/tree/outputs.js';
import { disposeResident, retainResident } from '../../values/tree/resident-in.js';
import { snapshot, type Value } from '../../values/tree/value.js';
import { plainOf } from '../../values/tree/walk.js';
import { HiddenState } from './hidden-state.js';
import type { SequenceState } from './sequence-state.js';
import type { SerialTask } from './serial-queue.js';
import type { StepResult, StepTarget } from './step-target.js';

/** What a step needs of its sequence. */
export interface StepOwner {
  /** The current state, which the sequence owns. */
  read(): SequenceState;
  /** Replaces the state. The sequence takes ownership of the new one. */
  write(state: SequenceState): void;
}

export type StepOptions = Partial<ReturnType<typeof readRunOptions>> & { readonly queueTimeoutMs?: number | undefined };

const NO_OPTIONS: StepOptions = {};

/** One call of a sequence, from its arguments to its answer. */
export class Step implements SerialTask {
  readonly #owner: StepOwner;
  readonly #target: StepTarget;
  readonly #batcher: StepBatcher | undefined;
  readonly #options: StepOptions;
  readonly #held: Tensor[] = [];
  #args: Value[];
  /** Whether the carried values in `#args` may be out of date. */
  #waited = false;
  #settled = false;
  #resolve: (result: unknown) => void = () => {};
  #reject: (reason: unknown) => void = () => {};
  #stopListening: (() => void) | undefined;

  /** Throws for an invalid request. If the step has to wait, the values in `carried` are replaced when it starts. */
  constructor(
    owner: StepOwner,
    target: StepTarget,
    batcher: StepBatcher | undefined,
    options: StepOptions,
    request: unknown,
    style: CallStyle,
    carried: readonly unknown[],
  ) {
    this.#owner = owner;
    this.#target = target;
    this.#batcher = batcher;
    this.#options = options;
    const whole = reading('request', () => target.carrier.complete(request, carried, false));
    this.#args = target.invoker.checkTypes(whole, style, batcher?.stack ?? false);
  }

  /** Returns the promise of the step's result. Call this before queuing the step. `waits`: earlier steps come first. */
  answer(waits: boolean): Promise<unknown> {
    const { signal } = this.#options;
    // Copy the arguments even if the step starts at once, because a later synchronous call may run the step again.
    this.#args = this.#args.map((value) => snapshot(value, this.#held));
    this.#waited = waits;
    if (signal) this.#stopListening = onAbort(signal, () => this.#settle(this.#reject, signal.reason));
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  start(done: () => void): void {
    if (this.#settled) done();
    else void this.#run().then(done);
  }

  finishNow(): void {
    if (this.#settled) return;
    try {
      this.#settle(this.#resolve, this.#deliver(this.runSync()));
    } catch (error) {
      this.#settle(this.#reject, error);
    }
  }

  runSync(): unknown {
    const [args, options] = this.#prepare();
    try {
      return this.#commit(this.#direct(args, (all) => this.#target.runSync(all, options), true));
    } catch (error) {
      if (!this.#mayHaveWritten(error)) throw error;
      this.#commitAfterError(
        this.#direct(args, (all) => this.#target.runSync(all, { ...options, returnsStateOnError: true }), false),
      );
      throw error;
    }
  }

  async #run(): Promise<void> {
    const target = this.#target;
    const { signal, queueTimeoutMs } = this.#options;
    // Retain the state, because a synchronous call may advance the sequence while this step waits in a batcher.
    const hidden = this.#owner.read().hidden.retain();
    try {
      const [args, options] = this.#prepare();
      const limits = signal || queueTimeoutMs !== undefined ? { signal, queueTimeoutMs } : undefined;
      let outcome: StepResult;
      try {
        const running = this.#batcher?.submit(target, args, limits, options);
        outcome = (await (running ?? target.run(args, signal, options))) as StepResult;
      } catch (error) {
        if (this.#settled || !this.#mayHaveWritten(error)) throw error;
        this.#commitAfterError(
          await this.#direct(
            args,
            (all) => target.run(all, undefined, { ...options, returnsStateOnError: true }),
            false,
          ),
        );
        throw error;
      }
      if (this.#settled) this.#target.discard(outcome);
      else this.#settle(this.#resolve, this.#deliver(this.#commit(outcome)));
    } catch (error) {
      this.#settle(this.#reject, error);
    } finally {
      hidden.release();
    }
  }

  /** The arguments and options of the native call, with the sequence's current state. */
  #prepare(): [Value[], StepCall & CommonCallOptions] {
    const { invoker, carrier } = this.#target;
    const { hidden, carried } = this.#owner.read();
    const stack = this.#batcher?.stack ?? false;
    const isStale = this.#waited && carrier.carries.length > 0;
    const args = isStale
      ? invoker.checkTypes(carrier.complete(this.#args.map(plainOf), carried, true), 'run', stack)
      : this.#args;
    if (!stack) invoker.checkTogether(args);
    const resident = carrier.residentPaths;
    const { seed } = this.#options;
    // A stacked result is reshaped on the host, so `#deliver` applies these two options afterwards.
    const { outputs, keepOnDevice } = stack ? NO_OPTIONS : this.#options;
    return [
      args,
      {
        kind: 'step',
        state: hidden.handle,
        resident,
        seed,
        outputs: outputs && [...outputs, ...resident],
        keepOnDevice,
      },
    ];
  }

  /** Runs without the batcher's queue. With `stack`, the batcher's intake must still add the batch axis. */
  #direct<T>(args: Value[], run: (args: readonly Value[]) => T, isAnswer: boolean): T {
    if (!this.#batcher?.stack) return run(args);
    const held: Tensor[] = [];
    try {
      const intake = this.#batcher.intakeOf(this.#target);
      const outcome = run(intake.admit(intake.rootOf(args), held).items);
      return isAnswer ? (intake.answer(outcome) as T) : outcome;
    } finally {
      for (const tensor of held) tensor.dispose();
    }
  }

  /** Gives the sequence its new state, and returns the rest of the result. */
  #commit([whole, state]: StepResult): unknown {
    const hidden = new HiddenState(state);
    try {
      const { result, values } = this.#target.carrier.advance(whole, this.#owner.read().carried);
      this.#owner.write({ hidden: hidden.retain(), carried: retainResident(values) });
      return result;
    } finally {
      hidden.release();
      disposeResident(whole);
    }
  }

  /** A model keeps what it wrote before it threw, and a sequence must too. The step runs again to get that state. */
  #mayHaveWritten(error: unknown): boolean {
    return this.#target.invoker.stateful && hasCode(error, 'ERR_TORCH_EXECUTION');
  }

  #commitAfterError(outcome: StepResult): void {
    if (this.#settled) {
      this.#target.discard(outcome);
      return;
    }
    disposeResident(outcome[0]);
    const carried = retainResident(this.#owner.read().carried);
    this.#owner.write({ hidden: new HiddenState(outcome[1]), carried });
  }

  #deliver(result: unknown): unknown {
    const { outputs, keepOnDevice = false } = this.#options;
    if (this.#batcher?.stack)
      return outputs || keepOnDevice ? deliver(result, { outputs, keepOnDevice }, this.#target.device) : result;
    for (const path of outputs ?? []) assertOutputExists(result, path, ['result']);
    return result;
  }

  #settle(settle: (value: unknown) => void, value: unknown): void {
    if (this.#settled) return;
    this.#settled = true;
    this.#stopListening?.();
    for (const tensor of this.#held) tensor.dispose();
    settle(value);
  }
}
