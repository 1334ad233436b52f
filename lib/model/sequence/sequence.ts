import { inspect } from 'node:util';
import { Batcher } from '../../batching/batcher.js';
import { type RunOptions, readRunOptions } from '../../batching/settings/run-options.js';
import { TorchError } from '../../support/errors.js';
import { argumentError } from '../../values/input/mismatch.js';
import { readOptions } from '../../values/input/options.js';
import { formatPath, type Path } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import { disposeResident } from '../../values/tree/resident-in.js';
import { copyForNewSequence } from '../core/copies.js';
import { dottedPath } from '../core/dotted-path.js';
import type { Invoker } from '../core/invoker.js';
import type { NativeModel } from '../core/native-model.js';
import { appliesTo, type CarryOptions, readCarries, upload } from './carry.js';
import { HiddenState } from './hidden-state.js';
import { SequenceRunner, type SequenceSetup } from './runner.js';

export interface SequenceOptions {
  /** Lets this sequence share work with other sequences, in calls of the batcher's method. */
  batcher?: Pick<Batcher, 'stats' | 'explain' | 'close'>;
  /** State that the signature passes in and out, by the path of its argument. It stays in native memory. */
  carry?: Record<Path, CarryOptions>;
}

const NO_OPTIONS = {};

/** A method of the model, bound to one sequence's state. */
export class SequenceMethod<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly signature: Signature;
  readonly #runner: SequenceRunner;
  readonly #invoker: Invoker;

  /** @internal */
  constructor(runner: SequenceRunner, invoker: Invoker) {
    this.#runner = runner;
    this.#invoker = invoker;
    this.signature = invoker.signature;
  }

  static #of(method: unknown): SequenceMethod {
    if (typeof method === 'object' && method !== null && #runner in method) return method as SequenceMethod;
    throw new TorchError('ERR_TORCH_ARGUMENT', 'Call this function on its method, as in method.call(x), or bind it.');
  }

  /** Whether a call writes the sequence's hidden state. */
  get stateful(): boolean {
    return SequenceMethod.#of(this).#invoker.stateful;
  }

  /** The arguments are read before this returns. Parameters that are carried are left out. */
  call(...args: Args): Promise<Result> {
    try {
      return SequenceMethod.#of(this).#runner.call(this.#invoker, args, 'call', NO_OPTIONS) as Promise<Result>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Runs on this thread. Any pending calls of the sequence run first, also on this thread. */
  callSync(...args: Args): Result {
    return SequenceMethod.#of(this).#runner.callSync(this.#invoker, args) as Result;
  }

  /** Like `call`, with the arguments by position or by name, and with options. */
  async run(request: Readonly<Args> | Named, options?: RunOptions): Promise<Result> {
    const read = readRunOptions(SequenceMethod.#of(this).signature, options);
    return (await this.#runner.call(this.#invoker, request, 'run', read)) as Result;
  }
}

/** One stream of calls with state of its own, over a model's weights. Make one with `model.sequence()`. */
export class Sequence<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly #runner: SequenceRunner;
  #forwardMethod: SequenceMethod<Args, Result, Named> | undefined;

  /** @internal */
  constructor(runner: SequenceRunner) {
    if (!(runner instanceof SequenceRunner))
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Make a Sequence with model.sequence().');
    this.#runner = runner;
  }

  static #runnerOf(sequence: unknown): SequenceRunner {
    if (typeof sequence === 'object' && sequence !== null && #runner in sequence) return sequence.#runner;
    throw new TorchError(
      'ERR_TORCH_ARGUMENT',
      'Call this function on its Sequence, as in sequence.forward(x), or bind it.',
    );
  }

  static #forward<A extends unknown[], R, N>(sequence: Sequence<A, R, N>): SequenceMethod<A, R, N> {
    Sequence.#runnerOf(sequence);
    sequence.#forwardMethod ??= sequence.method('forward');
    return sequence.#forwardMethod;
  }

  forward(...args: Args): Promise<Result> {
    try {
      return Sequence.#forward(this).call(...args);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  forwardSync(...args: Args): Result {
    return Sequence.#forward(this).callSync(...args);
  }

  async run(request: Readonly<Args> | Named, options?: RunOptions): Promise<Result> {
    return await Sequence.#forward(this).run(request, options);
  }

  /** A method by name, as on the model, over this sequence's state. */
  method<A extends unknown[] = unknown[], R = unknown, N = Record<string, unknown>>(
    name: string,
  ): SequenceMethod<A, R, N> {
    const runner = Sequence.#runnerOf(this);
    runner.assertOpen();
    return new SequenceMethod(runner, runner.setup.open(dottedPath(name, 'name')));
  }

  /** A copy of an attribute, as this sequence has it once its earlier calls are over. */
  attribute<T = unknown>(path: string): T {
    return Sequence.#runnerOf(this).attribute(dottedPath(path, 'path')) as T;
  }

  /** Calls that are made after this start from the beginning again. */
  reset(): void {
    Sequence.#runnerOf(this).reset();
  }

  /** A new sequence that goes on from where this one will be after the calls made so far. */
  fork(): Sequence<Args, Result, Named> {
    return new Sequence(Sequence.#runnerOf(this).fork());
  }

  /** Refuses new calls, lets accepted ones finish, and frees the state. */
  async dispose(): Promise<void> {
    await Sequence.#runnerOf(this).dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Sequence.prototype.dispose.call(this);
  }

  [Symbol.dispose](): void {
    void Sequence.#runnerOf(this).dispose();
  }

  [inspect.custom](): string {
    return #runner in this && this.#runner.disposed ? 'Sequence (disposed)' : 'Sequence';
  }
}

function readBatcher(model: NativeModel, value: unknown, where: string) {
  const batcher = Batcher.stepsOf(value);
  if (!batcher) throw argumentError(where, 'a Batcher', value);
  if ((batcher.target as Invoker).model === model) return batcher;
  throw new TorchError('ERR_TORCH_ARGUMENT', `${where}: it belongs to another model. Use this model's batcher().`);
}

/** @internal `methods` names the model's own methods. `open` opens any method by path, including a submodule's. */
export function startSequence(
  first: NativeModel,
  methods: readonly string[],
  open: (path: string) => Invoker,
  options: unknown,
): SequenceRunner {
  const checks = { batcher: (value: unknown, where: string) => readBatcher(first, value, where), carry: readCarries };
  const { batcher, carry = [] } = readOptions('options', options, checks);
  first.assertOpen();
  const batched = batcher?.target as Invoker | undefined;
  // A batcher's method may have declarations of its own.
  const openFirst = (path: string) => (batched?.path === path ? batched : open(path));
  const paths = [
    ...(batched ? [batched.path] : []),
    ...methods.toSorted((a, b) => Number(b === 'forward') - Number(a === 'forward')),
  ];
  const mayMove = first.copies.length > 1 && !paths.some((path) => openFirst(path).hasClasses);
  const copy = mayMove ? copyForNewSequence(first) : 0;
  const model = first.copies[copy] as NativeModel;
  const setup: SequenceSetup = {
    model,
    batcher,
    open: (path) => openFirst(path).copies[copy] as Invoker,
    carries: carry.map(({ to, from, index }) => ({ to, from, index })),
  };
  const carried: unknown[] = [];
  try {
    for (const each of carry) {
      const path = paths.find((name) => appliesTo(setup.open(name), each));
      if (path === undefined) {
        const problem = `no method has a parameter ${each.to[0]}. The first is ${paths[0] && setup.open(paths[0]).signature}`;
        throw new TorchError('ERR_TORCH_ARGUMENT', `options.carry: ${problem}.`, { path: formatPath(each.to) });
      }
      carried.push(upload(setup.open(path), each.to, each.initial));
    }
    return new SequenceRunner(setup, { hidden: new HiddenState(null), carried });
  } catch (error) {
    disposeResident(carried);
    throw error;
  }
}
