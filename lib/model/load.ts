import type { NativeLoadOptions } from '../bridge/addon.js';
import type { OpenedFile } from '../formats/common/contract.js';
import '../bridge/backend.js';
import '../ops/methods.js';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import { addon, type Outcome, type Ticket } from '../bridge/addon.js';
import { settleThreads } from '../bridge/configure.js';
import type { ModelDescription } from '../bridge/descriptions.js';
import type { Failure } from '../bridge/failures.js';
import { perform, performSync } from '../bridge/operations.js';
import { type ModelSource, nameOf } from '../formats/archive/bytes.js';
import { exampleRequest } from '../formats/common/example-request.js';
import { identify } from '../formats/identify.js';
import { explainLoadFailure } from '../formats/load-failures.js';
import { provideOperators } from '../formats/operators/operators.js';
import { TorchError } from '../support/errors.js';
import type { Handle } from '../support/handles.js';
import type { Request } from '../values/check/arguments.js';
import { argumentError, reading } from '../values/input/mismatch.js';
import { flag, listOf, oneOf, readOptions, record, text, wholeNumber } from '../values/input/options.js';
import type { TensorDeclaration } from '../values/input/tensor-facts.js';
import type { Path } from '../values/schema/paths.js';
import { dtypeOfArray } from '../values/tensor/dtypes.js';
import type { Value } from '../values/tree/value.js';
import type { Invoker } from './core/invoker.js';
import { NativeModel } from './core/native-model.js';
import { Method } from './method.js';
import { Model } from './model.js';

export interface LoadOptions {
  /** `auto`, the default, is CUDA where it is usable and otherwise the CPU. A named device never falls back. */
  device?: 'auto' | 'cpu' | 'cuda' | `cuda:${number}` | (string & {});
  /**
   * Casts floating-point weights and inputs. What the model computes in float32 stays so. Results come back as float32.
   */
  dtype?: 'float16' | 'bfloat16' | 'float32';
  /** True by default. False gives Python's results bit for bit. */
  optimize?: boolean;
  /** For models that differentiate inside their methods. */
  grad?: boolean;
  /** Calls of this model that may run at once. 1 by default. */
  concurrency?: number;
  /** Paths of shared libraries that define custom operators. */
  opLibraries?: readonly string[];
  /** What the schema of `forward` cannot say about its tensors. */
  tensors?: Record<Path, TensorDeclaration>;
  /** Requests to run before the model is returned. True uses the example that an exported or traced file stores. */
  warmup?: boolean | readonly Request[];
}

const LOAD_OPTIONS = {
  device: text,
  dtype: oneOf(['float16', 'bfloat16', 'float32']),
  optimize: flag,
  grad: flag,
  concurrency: wholeNumber(1, 256),
  opLibraries: listOf(text),
  tensors: record,
  warmup: (value: unknown, where: string) => {
    if (typeof value === 'boolean') return value;
    if (!Array.isArray(value)) throw argumentError(where, 'true, false or an array of requests', value);
    return listOf((request) => request)(value, where);
  },
};

const WARM_UP = { warmUp: true };

function readSource(source: unknown): ModelSource {
  if (types.isAnyArrayBuffer(source)) return source.byteLength === 0 ? new Uint8Array() : new Uint8Array(source);
  if (dtypeOfArray(source) === 'uint8') {
    const { buffer, byteOffset, length } = source as Uint8Array;
    return length === 0 ? new Uint8Array() : new Uint8Array(buffer, byteOffset, length);
  }
  const location = source instanceof URL ? source.href : source;
  if (typeof location !== 'string' || location === '') {
    throw argumentError('source', 'a path, a file: URL, a Uint8Array or an ArrayBuffer', source);
  }
  if (!(source instanceof URL) && !/^(file|https?):\/\//.test(location)) return resolve(location);
  try {
    return fileURLToPath(location);
  } catch {
    throw argumentError('source', 'a file: URL', location, 'Download the model first, and pass its path or its bytes.');
  }
}

/** The steps that `load` and `loadSync` share. */
class Loading {
  readonly #source: ModelSource;
  readonly #options;
  readonly #settings;
  readonly #native: NativeLoadOptions;
  readonly #file: OpenedFile;

  constructor(source: unknown, options: unknown) {
    this.#source = reading('source', () => readSource(source));
    this.#options = readOptions('options', options, LOAD_OPTIONS);
    const { device = 'auto', dtype, optimize = true, grad = false, concurrency = 1, opLibraries = [] } = this.#options;
    const { format, checksums } = identify(this.#source);
    this.#file = format.open(this.#source, { dtype, grad });
    settleThreads();
    // First, since a library may bring the device's back end.
    provideOperators(this.#source, opLibraries);
    this.#settings = { format, device: this.#file.device(device), dtype, concurrency };
    this.#native = { ...this.#settings, file: this.#file.native, checksums, optimize, grad };
  }

  readonly start = (ticket: Ticket): Outcome => {
    this.#file.starting?.();
    return addon().load(ticket, this.#source, this.#native);
  };

  readonly explain = (failure: Failure): Failure => {
    this.#file.ended?.();
    return this.#file.explain?.(failure) ?? explainLoadFailure(this.#source, failure);
  };

  adopt(loaded: unknown): NativeModel {
    const [handle, description] = loaded as [Handle<'model'>, ModelDescription];
    this.#file.ended?.();
    if (description.bakedTraining) {
      process.emitWarning(
        `${nameOf(this.#source)} runs ${description.bakedTraining} in training mode, so its answers vary. ` +
          'Call model.eval() before tracing or scripting it.',
        { code: 'TORCH_TRAINING_MODE' },
      );
    }
    return new NativeModel(handle, description, this.#settings, this.#file);
  }

  /** The model, with the calls that warm it up. */
  finish(native: NativeModel): { model: Model; warmUps: [Invoker, Value[]][] } {
    const { tensors, warmup } = this.#options;
    const model = new Model(native, tensors);
    if (!warmup) return { model, warmUps: [] };
    const invoker = Method.invokerOf(model.method('forward'));
    const requests = warmup === true ? invoker.example && [exampleRequest(invoker.example)] : warmup;
    if (!requests) {
      const fix = 'A scripted file has none; pass requests instead, as in warmup: [[x]].';
      throw new TorchError('ERR_TORCH_ARGUMENT', `options.warmup: this file stores no example inputs. ${fix}`);
    }
    return { model, warmUps: Array.from(requests, (request) => [invoker, invoker.check(request, 'run')]) };
  }
}

/** Loads a torch.export archive, a TorchScript file or a compiled package, off the event loop. */
export async function load<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>>(
  source: string | URL | Uint8Array | ArrayBufferLike,
  options?: LoadOptions,
): Promise<Model<Args, Result, Named>> {
  const loading = new Loading(source, options);
  const native = loading.adopt(await perform(loading.start, loading));
  try {
    const { model, warmUps } = loading.finish(native);
    await Promise.all(warmUps.map(([invoker, args]) => invoker.run(args, undefined, WARM_UP)));
    return model as Model<Args, Result, Named>;
  } catch (error) {
    await native.dispose();
    throw error;
  }
}

export function loadSync<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>>(
  source: string | URL | Uint8Array | ArrayBufferLike,
  options?: LoadOptions,
): Model<Args, Result, Named> {
  const loading = new Loading(source, options);
  const native = loading.adopt(performSync(loading.start, loading));
  try {
    const { model, warmUps } = loading.finish(native);
    for (const [invoker, args] of warmUps) invoker.runSync(args, WARM_UP);
    return model as Model<Args, Result, Named>;
  } catch (error) {
    native.disposeSync();
    throw error;
  }
}
