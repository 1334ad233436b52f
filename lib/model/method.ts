import { inspect } from 'node:util';
import { explainBatching, runBatch } from '../batching/batch.js';
import { Batcher } from '../batching/batcher.js';
import type { BatcherOptions, BatchOptions } from '../batching/settings/options.js';
import { type RunOptions, readRunOptions } from '../batching/settings/run-options.js';
import type { PassReport } from '../bridge/descriptions.js';
import { exampleRequest } from '../formats/common/example-request.js';
import { TorchError } from '../support/errors.js';
import { setOwn } from '../support/objects.js';
import { type Facts, type TensorDeclaration, tensorFrom } from '../values/input/tensor-facts.js';
import { formatPath, type Path } from '../values/schema/paths.js';
import type { Signature } from '../values/schema/signature.js';
import { assertOutputExists } from '../values/tree/outputs.js';
import { Invoker } from './core/invoker.js';

export interface KnownTensor extends TensorDeclaration {
  /** The dtype and shape are those of a traced file's example, and others may work too. */
  example?: true;
}

/** One method of a model. `Args` are its arguments by position, and `Named` the same by name. */
export class Method<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly signature: Signature;
  readonly #invoker: Invoker;

  /** @internal */
  constructor(invoker: Invoker) {
    if (!(invoker instanceof Invoker))
      throw new TorchError('ERR_TORCH_ARGUMENT', 'Get a Method from model.method(name).');
    this.#invoker = invoker;
    this.signature = invoker.signature;
  }

  /** @internal */
  static invokerOf(method: unknown): Invoker {
    if (typeof method === 'object' && method !== null && #invoker in method) return method.#invoker;
    throw new TorchError('ERR_TORCH_ARGUMENT', 'Call this function on its Method, as in method.call(x), or bind it.');
  }

  /** Runs on an inference thread. The arguments are read before this returns. */
  call(...args: Args): Promise<Result> {
    try {
      const invoker = Method.invokerOf(this);
      return invoker.run(invoker.check(args, 'call')) as Promise<Result>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Runs on this thread, which suits models that take microseconds. */
  callSync(...args: Args): Result {
    const invoker = Method.invokerOf(this);
    return invoker.runSync(invoker.check(args, 'call')) as Result;
  }

  /** Like `call`, with the arguments by position or by name, and with options. */
  async run(request: Readonly<Args> | Named, options?: RunOptions): Promise<Result> {
    const invoker = Method.invokerOf(this);
    const { signal, ...native } = readRunOptions(invoker.signature, options);
    signal?.throwIfAborted();
    const result = await invoker.run(invoker.check(request, 'run'), signal, options && native);
    for (const path of native.outputs ?? []) assertOutputExists(result, path, ['result']);
    return result as Result;
  }

  /** Returns what `run` would for each request, and shares the model's work among the requests. */
  async batch(requests: readonly (Readonly<Args> | Named)[], options?: BatchOptions): Promise<Result[]> {
    return (await runBatch(Method.invokerOf(this), requests, options)) as Result[];
  }

  /** A queue through which concurrent calls share the model's work. */
  batcher(options?: BatcherOptions): Batcher<Args, Result, Named> {
    const invoker = Method.invokerOf(this);
    invoker.assertOpen();
    return new Batcher(invoker, options);
  }

  /** Runs the requests as `batch` would, and reports which layers they shared, and what ran separately and why. */
  async explainBatching(requests: readonly (Readonly<Args> | Named)[], options?: BatchOptions): Promise<string> {
    return await explainBatching(Method.invokerOf(this), requests, options);
  }

  /** What is known of the tensors, by path: what was declared, and what a traced file's example shows. */
  get tensors(): Record<Path, KnownTensor> {
    const byPath = new Map<Path, Facts[]>();
    for (const { steps, value } of Method.invokerOf(this).facts) {
      if (!value.keys && !value.seenKeys && (value.shape || !('accepted' in value)))
        byPath.set(formatPath(steps), [...(byPath.get(formatPath(steps)) ?? []), value]);
    }
    const known: Record<Path, KnownTensor> = {};
    for (const [path, facts] of byPath) {
      const { dtype, shape, example } = tensorFrom(facts);
      setOwn(known, path, {
        ...(dtype && { dtype }),
        ...(shape && { shape: [...shape] }),
        ...(example && { example }),
      });
    }
    return known;
  }

  /** Zeros, nested and shaped like the example that a traced file was made with. The file keeps no values. */
  exampleRequest(): Args | undefined {
    const { example } = Method.invokerOf(this);
    return example && (exampleRequest(example) as Args);
  }

  /**
   * Whether a call writes state. Such a call runs by itself, and earlier calls of the model see the state before it.
   */
  get stateful(): boolean {
    return Method.invokerOf(this).stateful;
  }

  /** @internal The graph that runs, after optimisation. */
  listing(): string {
    return Method.invokerOf(this).optimization()?.listing ?? '';
  }

  /** @internal */
  passes(): PassReport[] {
    return Method.invokerOf(this).optimization()?.passes ?? [];
  }

  [inspect.custom](): string {
    return `Method ${this.signature}`;
  }
}
