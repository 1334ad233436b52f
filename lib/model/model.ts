import { inspect } from 'node:util';
import type { Batcher } from '../batching/batcher.js';
import type { BatcherOptions, BatchOptions } from '../batching/settings/options.js';
import type { RunOptions } from '../batching/settings/run-options.js';
import type { StateUse } from '../bridge/descriptions.js';
import type { Manifest } from '../formats/manifest/manifest.js';
import { TorchError } from '../support/errors.js';
import { readOptions, record } from '../values/input/options.js';
import type { TensorDeclaration } from '../values/input/tensor-facts.js';
import type { Path } from '../values/schema/paths.js';
import type { Signature } from '../values/schema/signature.js';
import { Tensor } from '../values/tensor/tensor.js';
import { dottedPath } from './core/dotted-path.js';
import { Invoker } from './core/invoker.js';
import { type ModelSettings, NativeModel } from './core/native-model.js';
import { Method } from './method.js';
import { Sequence, type SequenceOptions, startSequence } from './sequence/sequence.js';

export interface MethodOptions {
  /** What the schema cannot say about this method's tensors. */
  tensors?: Record<Path, TensorDeclaration>;
}

/** A loaded module. Its calling functions are those of `method('forward')`. */
export class Model<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>> {
  readonly methods: string[];
  readonly device: string;
  /** The device of each copy. The first is `device`. */
  readonly devices: string[];
  readonly extraFiles: Record<string, Buffer>;
  readonly #native: NativeModel;
  readonly #forwardTensors: Record<Path, unknown>;
  readonly #setters = new Map<string, Invoker>();
  readonly #opened = new Map<string, Method>();

  /** @internal */
  constructor(native: NativeModel, forwardTensors: Record<Path, unknown> | undefined) {
    if (!(native instanceof NativeModel)) throw new TorchError('ERR_TORCH_ARGUMENT', 'Get a Model from load(path).');
    this.#native = native;
    this.#forwardTensors = forwardTensors ?? {};
    this.methods = [...native.description.methods];
    this.device = native.settings.device;
    this.devices = native.copies.map(({ settings }) => settings.device);
    this.extraFiles = native.extraFiles;
    if (forwardTensors || this.methods.includes('forward')) this.method('forward');
  }

  static #of(model: unknown): Model {
    if (typeof model === 'object' && model !== null && #native in model) return model as Model;
    throw new TorchError('ERR_TORCH_ARGUMENT', 'Call this function on its Model, as in model.forward(x), or bind it.');
  }

  static #forward<A extends unknown[], R, N>(model: Model<A, R, N>): Method<A, R, N> {
    return (Model.#of(model).#opened.get('forward') ?? model.method('forward')) as Method<A, R, N>;
  }

  /** A method by name, such as `encode`, or `model.inference` on a submodule. */
  method<A extends unknown[] = unknown[], R = unknown, N = Record<string, unknown>>(
    name: string,
    options?: MethodOptions,
  ): Method<A, R, N> {
    Model.#of(this).#native.assertOpen();
    const path = dottedPath(name, 'name');
    const { tensors } = readOptions('options', options, { tensors: record });
    let method = tensors ? undefined : this.#opened.get(path);
    if (!method) {
      const declared = path === 'forward' ? { ...this.#forwardTensors, ...tensors } : (tensors ?? {});
      method = new Method(new Invoker(this.#native, path, declared));
      if (!tensors) this.#opened.set(path, method);
    }
    return method as Method<A, R, N>;
  }

  get signature(): Signature {
    return Model.#forward(this).signature;
  }

  /** Whether any method writes state. `Method.stateful` says which. */
  get stateful(): boolean {
    return Model.#of(this).#native.state.writingMethods.length > 0;
  }

  forward(...args: Args): Promise<Result> {
    try {
      return Model.#forward(this).call(...args);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  forwardSync(...args: Args): Result {
    return Model.#forward(this).callSync(...args);
  }

  async run(request: Readonly<Args> | Named, options?: RunOptions): Promise<Result> {
    return await Model.#forward(this).run(request, options);
  }

  async batch(requests: readonly (Readonly<Args> | Named)[], options?: BatchOptions): Promise<Result[]> {
    return await Model.#forward(this).batch(requests, options);
  }

  batcher(options?: BatcherOptions): Batcher<Args, Result, Named> {
    return Model.#forward(this).batcher(options);
  }

  async explainBatching(requests: readonly (Readonly<Args> | Named)[], options?: BatchOptions): Promise<string> {
    return await Model.#forward(this).explainBatching(requests, options);
  }

  /** A stream of calls with state of its own, which starts as the file holds it. */
  sequence(options?: SequenceOptions & { carry?: undefined }): Sequence<Args, Result, Named>;
  /** `carry` changes a call's arguments and result, so give their types here. */
  sequence<A extends unknown[] = unknown[], R = Result, N = Partial<Named>>(
    options: SequenceOptions,
  ): Sequence<A, R, N>;
  sequence(options?: SequenceOptions): unknown {
    const open = (path: string) => Method.invokerOf(this.method(path));
    return new Sequence(startSequence(Model.#of(this).#native, this.#native.description.methods, open, options));
  }

  /** A copy of an attribute, such as `labels` or `encoder.0.weight`. It waits for a call that is running. */
  attribute<T = unknown>(path: string): T {
    Model.#of(this).#native.assertOpen();
    return this.#native.attribute(dottedPath(path, 'path')) as T;
  }

  /** Assigns an attribute. Calls made before this see the old value, so it waits for them. */
  setAttribute(path: string, value: unknown): void {
    Model.#of(this).#native.assertOpen();
    const setter = this.#setter(dottedPath(path, 'path'), value);
    const args = setter.check([value], 'call');
    for (const copy of setter.copies) copy.runSyncHere(args);
  }

  #setter(path: string, value: unknown): Invoker {
    const setter = this.#setters.get(path) ?? new Invoker(this.#native, path, {}, 'setter');
    this.#setters.set(path, setter);
    if (Tensor.isTensor(value) || setter.signature.parameters[0]?.type.kind !== 'tensor') return setter;
    // Plain numbers have no dtype, so the attribute keeps its current one.
    const { dtype } = this.#native.attribute(path) as Tensor;
    return new Invoker(this.#native, path, { value: { dtype } }, 'setter');
  }

  /** @internal */
  get manifest(): Manifest {
    return Model.#of(this).#native.manifest;
  }

  /** @internal */
  describe(): ModelSettings & { parameters: number; submodules: string[]; operators: string[]; writers: StateUse[] } {
    const { parameters, submodules, operators } = Model.#of(this).#native.description;
    return {
      ...this.#native.settings,
      parameters,
      submodules,
      operators,
      writers: this.#native.state.writingMethods,
    };
  }

  /**
   * @internal Resolves when every copy of the model could start a call that was made now, and never rejects. An aborted
   * call rejects at once but occupies the model until it really ends, and this tells when the model is free again.
   */
  whenIdle(): Promise<void> {
    return Model.#of(this).#native.whenIdle();
  }

  /** Refuses new calls, lets accepted ones finish, and frees the model. */
  async dispose(): Promise<void> {
    await Model.#of(this).#native.dispose();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Model.prototype.dispose.call(this);
  }

  [inspect.custom](): string {
    if (!(#native in this)) return 'Model';
    const methods = this.methods.map((name) => String(this.#opened.get(name)?.signature ?? `${name}(…)`));
    return `Model on ${this.devices.join(' and ')}${this.#native.disposed ? ', disposed' : ''} { ${methods.join('; ')} }`;
  }
}
