import type { Backlog, BatchTarget, Run } from '../batching/settings/target.js';
import { addon, type Failure, type Handle, type NativeCallOptions, type Ticket } from '../bridge/addon.js';
import { type OperationOptions, perform, performSync } from '../bridge/operations.js';
import { writeValues } from '../bridge/writer.js';
import { type CompiledMethod, withoutNativeStack } from '../formats/aoti/convention.js';
import { missingOperator } from '../formats/operators/operators.js';
import { contrastWithExample, type Example, learnFromExample } from '../formats/torchscript/examples.js';
import { ArgumentChecker } from '../values/check/arguments.js';
import type { CallStyle } from '../values/check/suggestions.js';
import { type Knowledge, readDeclarations } from '../values/input/tensor-facts.js';
import { type Path, PathMatcher, type Pattern } from '../values/schema/paths.js';
import { Signature } from '../values/schema/signature.js';
import type { Value } from '../values/tree/value.js';
import type { NativeMethod, NativeModel, Optimization } from './native-model.js';
import { describeWrites } from './state.js';

function send(ticket: Ticket, method: Handle<'method'>, args: readonly Value[], options?: NativeCallOptions) {
  const { tape, attachments } = writeValues(args);
  return addon().call(ticket, method, tape, attachments, options);
}

/** Checks and runs the calls of one method. `Method` is its public face, and batching drives it directly. */
export class Invoker implements BatchTarget {
  readonly signature: Signature;
  readonly example: Example | undefined;
  /** The example's first, so that declarations override it. */
  readonly knowledge: readonly Pattern<Knowledge>[];
  readonly native: NativeMethod;
  readonly #model: NativeModel;
  readonly #path: string;
  readonly #checker: ArgumentChecker;
  #widened: { positions: number[]; run: Run } | undefined;

  constructor(model: NativeModel, path: string, tensors: Record<Path, unknown>) {
    this.#model = model;
    this.#path = path;
    this.native = model.open(path, false);
    this.signature = new Signature(this.native.signature);
    const { examples } = model.description;
    const { compiled } = this.native;
    const example = Object.hasOwn(examples, path) ? examples[path] : compiled?.example;
    // An example that was given by keyword is stored without its names.
    this.example = example?.args.length === this.signature.parameters.length ? example : undefined;
    const learned = compiled?.knowledge ?? (this.example ? learnFromExample(this.signature, this.example) : []);
    this.knowledge = [...learned, ...readDeclarations(this.signature, tensors)];
    this.#checker = new ArgumentChecker(this.signature, this.knowledge, model);
  }

  get concurrency(): number {
    return this.#model.settings.concurrency;
  }

  get device(): string {
    return this.#model.settings.device;
  }

  get dtype(): BatchTarget['dtype'] {
    return this.#model.settings.dtype;
  }

  get mostRows(): number | undefined {
    return this.native.compiled?.mostRows;
  }

  get stateful(): boolean {
    return this.#model.state.isWrittenBy(this.#path);
  }

  get stateVersion(): number {
    const { state } = this.#model;
    return state.version > 0 && state.isReadBy(this.#path) ? state.version : 0;
  }

  describeState(): string[] {
    const { state } = this.#model;
    return state.isReadBy(this.#path) ? state.writers.map(describeWrites) : [];
  }

  /** Null for a format that runs no graph. */
  optimization(): Optimization | null {
    this.assertOpen();
    return performSync(() => addon().optimization(this.native.handle)) as Optimization | null;
  }

  assertOpen(): void {
    this.#model.assertOpen();
  }

  check(request: unknown, style: CallStyle, sample = false): Value[] {
    this.assertOpen();
    const args = this.#checker.check(request, style, sample);
    if (!sample) this.native.compiled?.check(args);
    // A getter in the request may have disposed of the model.
    this.assertOpen();
    return args;
  }

  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<unknown> {
    if (this.stateful) this.#model.state.beforeWrite();
    if (this.native.compiled) return this.#runCompiled(this.native.compiled, args, signal, options);
    return perform((ticket) => send(ticket, this.native.handle, args, options), this.#operation(args, signal));
  }

  runSync(args: readonly Value[], options?: NativeCallOptions): unknown {
    if (this.stateful) this.#model.state.beforeWrite();
    const flat = this.native.compiled?.flatten(args, options);
    if (flat)
      return flat.nest(
        performSync((ticket) => send(ticket, this.native.handle, flat.args, flat.options), {
          explain: withoutNativeStack,
        }),
      );
    return performSync((ticket) => send(ticket, this.native.handle, args, options), this.#operation(args, undefined));
  }

  widen(): { positions: number[]; run: Run } | undefined {
    if (this.#widened || this.native.widenable.length === 0) return this.#widened;
    const { handle } = this.#model.open(this.#path, true);
    const run: Run = (args) => perform((ticket) => send(ticket, handle, args), { owner: this.#model });
    this.#widened = { positions: this.native.widenable, run };
    return this.#widened;
  }

  retain(backlog: Backlog): void {
    this.#model.retain(backlog, this.#path);
  }

  release(backlog: Backlog): void {
    this.#model.release(backlog);
  }

  async #runCompiled(
    method: CompiledMethod,
    args: readonly Value[],
    signal?: AbortSignal,
    options?: NativeCallOptions,
  ) {
    const flat = method.flatten(args, options);
    return flat.nest(
      await perform((ticket) => send(ticket, this.native.handle, flat.args, flat.options), {
        signal,
        explain: withoutNativeStack,
      }),
    );
  }

  #operation(args: readonly Value[], signal: AbortSignal | undefined): OperationOptions {
    return { owner: this.#model, signal, explain: (failure) => this.#explain(failure, args) };
  }

  #explain(failure: Failure, args: readonly Value[]): Failure {
    if (failure.code !== 'ERR_TORCH_EXECUTION') return failure;
    const missing = missingOperator(failure);
    if (missing || !this.example) return missing ?? failure;
    const known = new PathMatcher(this.knowledge);
    const contrast = this.signature.parameters
      .map(({ name }, index) => contrastWithExample(args[index] ?? null, known.step(name), [name]))
      .find(Boolean);
    return contrast ? { ...failure, message: `${failure.message.replace(/\.?$/, '.')} ${contrast}` } : failure;
  }
}
