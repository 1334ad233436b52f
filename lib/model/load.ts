import '../bridge/backend.js';
import '../ops/methods.js';
import { addon, type NativeLoadOptions, type Outcome, type Ticket } from '../bridge/addon.js';
import { setDefaultThreads } from '../bridge/configure.js';
import type { ModelDescription } from '../bridge/descriptions.js';
import { startDriver } from '../bridge/devices.js';
import type { Failure } from '../bridge/failures.js';
import { perform, performSync } from '../bridge/operations.js';
import { type ModelSource, nameOf } from '../formats/archive/bytes.js';
import type { OpenedFile } from '../formats/common/contract.js';
import { exampleRequest } from '../formats/common/example-request.js';
import { identify } from '../formats/identify.js';
import { explainLoadFailure } from '../formats/load-failures.js';
import { provideOperators } from '../formats/operators/operators.js';
import { TorchError } from '../support/errors.js';
import type { Handle } from '../support/handles.js';
import { reading } from '../values/input/mismatch.js';
import type { Value } from '../values/tree/value.js';
import type { Invoker } from './core/invoker.js';
import { type ModelSettings, NativeModel } from './core/native-model.js';
import { type LoadOptions, readLoadOptions, readSource } from './load-options.js';
import { Method } from './method.js';
import { Model } from './model.js';

export type { LoadOptions };

type Options = ReturnType<typeof readLoadOptions>;

const WARM_UP = { kind: 'warmUp' } as const;

/** The steps of loading one copy of a model that `load` and `loadSync` share. */
class CopyLoader {
  readonly #source: ModelSource;
  readonly #settings: ModelSettings;
  readonly #native: NativeLoadOptions;
  readonly #file: OpenedFile;

  constructor(
    source: ModelSource,
    { format, checksums }: ReturnType<typeof identify>,
    options: Options,
    wanted: string,
  ) {
    const { dtype, optimize, grad, concurrency, quantize, cudaGraphs = false, opLibraries = [] } = options;
    this.#source = source;
    this.#file = format.open(source, { dtype, grad, quantize });
    setDefaultThreads();
    // Load operator libraries before resolving the device, since a library may register the device's back end.
    provideOperators(source, opLibraries);
    this.#settings = {
      format,
      device: this.#file.device(wanted),
      dtype,
      concurrency,
      quantize,
      cudaGraphs,
    };
    this.#native = { ...this.#settings, file: this.#file.native, checksums, optimize, grad, quantize };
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
}

/** Builds one Model from the loaded copies, and lists the warm-up calls to make on each copy. */
function assemble(
  [first, ...others]: NativeModel[],
  { tensors, warmup }: Options,
): { model: Model; warmUps: [Invoker, Value[]][] } {
  first?.adoptCopies(others);
  const model = new Model(first as NativeModel, tensors);
  if (!warmup) return { model, warmUps: [] };
  const invoker = Method.invokerOf(model.method('forward'));
  const requests = warmup === true ? invoker.example && [exampleRequest(invoker.example)] : warmup;
  if (!requests) {
    const fix = 'A scripted file has none; pass requests instead, as in warmup: [[x]].';
    throw new TorchError('ERR_TORCH_ARGUMENT', `options.warmup: this file stores no example inputs. ${fix}`);
  }
  const calls = Array.from(requests, (request) => invoker.check(request, 'run'));
  return { model, warmUps: invoker.copies.flatMap((copy) => calls.map((args): [Invoker, Value[]] => [copy, args])) };
}

/** Loads a torch.export archive, a TorchScript file or a compiled package, off the event loop. */
export async function load<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>>(
  source: string | URL | Uint8Array | ArrayBufferLike,
  options?: LoadOptions,
): Promise<Model<Args, Result, Named>> {
  return (await loadCopies(source, [options])) as Model<Args, Result, Named>;
}

/** @internal Like `load`, but each set of options adds its own copies. `tensors` and `warmup` come from the first. */
export async function loadCopies(source: unknown, optionSets: readonly (LoadOptions | undefined)[]): Promise<Model> {
  let file = reading('source', () => readSource(source));
  const sets = optionSets.map(readLoadOptions);
  // A file that is not a model is refused before LibTorch is opened.
  let identity = identify(file);
  const starting = startDriver(sets.flatMap(({ devices }) => devices));
  if (starting) {
    // Copy the bytes before waiting, since the caller may overwrite them as soon as `load` returns its promise.
    if (typeof file !== 'string') file = file.slice();
    await starting;
    identity = identify(file);
  }
  const loaders = sets.flatMap((set) => set.devices.map((device) => new CopyLoader(file, identity, set, device)));
  const outcomes = await Promise.allSettled(loaders.map(async (each) => each.adopt(await perform(each.start, each))));
  const copies = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []));
  try {
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    const { model, warmUps } = assemble(copies, sets[0] as Options);
    await Promise.all(warmUps.map(([invoker, args]) => invoker.run(args, undefined, WARM_UP)));
    return model;
  } catch (error) {
    await Promise.all(copies.map((copy) => copy.dispose()));
    throw error;
  }
}

export function loadSync<Args extends unknown[] = unknown[], Result = unknown, Named = Record<string, unknown>>(
  source: string | URL | Uint8Array | ArrayBufferLike,
  options?: LoadOptions,
): Model<Args, Result, Named> {
  const file = reading('source', () => readSource(source));
  const read = readLoadOptions(options);
  const identity = identify(file);
  const loaders = read.devices.map((device) => new CopyLoader(file, identity, read, device));
  const copies: NativeModel[] = [];
  try {
    for (const each of loaders) copies.push(each.adopt(performSync(each.start, each)));
    const { model, warmUps } = assemble(copies, read);
    for (const [invoker, args] of warmUps) invoker.runSync(args, WARM_UP);
    return model as Model<Args, Result, Named>;
  } catch (error) {
    for (const copy of copies) copy.disposeSync();
    throw error;
  }
}
