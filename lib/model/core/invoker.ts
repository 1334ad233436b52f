import type { Settings } from '../../batching/settings/options.js';
import type { Backlog, CheckingTarget, GroupRequest, Run } from '../../batching/settings/target.js';
import { addon, type NativeCallOptions, type Ticket } from '../../bridge/addon.js';
import type { Example, LockstepReport, NativeMethod, Optimization } from '../../bridge/descriptions.js';
import type { Failure } from '../../bridge/failures.js';
import { type OperationOptions, perform, performSync } from '../../bridge/operations.js';
import { writeValues } from '../../bridge/writer.js';
import type { Convention, LoweredCall } from '../../formats/common/contract.js';
import type { Handle } from '../../support/handles.js';
import { ArgumentChecker } from '../../values/check/arguments.js';
import type { CallStyle } from '../../values/check/suggestions.js';
import { type Facts, readDeclarations } from '../../values/input/tensor-facts.js';
import type { Path, Pattern } from '../../values/schema/paths.js';
import { Signature } from '../../values/schema/signature.js';
import type { Value } from '../../values/tree/value.js';
import { countPending, holdsClass, leastBusyCopy } from './copies.js';
import { callGroup, type GroupCallee } from './group-call.js';
import type { NativeModel } from './native-model.js';
import { endPendingYield, QuickCalls } from './quick-calls.js';
import { describeWrites } from './state.js';

function send(ticket: Ticket, method: Handle<'method'>, { args, options }: LoweredCall) {
  const { tape, attachments } = writeValues(args);
  return addon().call(ticket, method, tape, attachments, options);
}

/** Checks and runs the calls of one method. `Method` is the public wrapper, and batching uses this class directly. */
export class Invoker implements CheckingTarget {
  readonly signature: Signature;
  readonly example: Example | undefined;
  /** The file's facts come first, so that the user's declarations override them. */
  readonly facts: readonly Pattern<Facts>[];
  readonly outline: unknown;
  readonly #native: NativeMethod;
  readonly #convention: Convention;
  readonly model: NativeModel;
  readonly path: string;
  readonly device: string;
  readonly dtype: CheckingTarget['dtype'];
  /** The method in each of the model's copies, this one first. */
  readonly copies: readonly Invoker[];
  /** Whether the model has several copies, and this method takes or gives instances of the first one's classes. */
  readonly hasClasses: boolean;
  readonly #checker: ArgumentChecker;
  readonly #quickCalls: QuickCalls | undefined;
  #widened: { positions: number[]; run: Run } | undefined;

  constructor(model: NativeModel, path: string, tensors: Record<Path, unknown>, form: 'plain' | 'setter' = 'plain') {
    this.model = model;
    ({ device: this.device, dtype: this.dtype } = model.settings);
    this.path = form === 'setter' ? model.state.addSetter(path) : path;
    this.#native = model.open(path, form);
    const convention = model.file.convention(this.path, this.#native, model.description);
    this.#convention = convention;
    this.signature = new Signature(convention.signature);
    this.example = convention.example;
    this.outline = convention.outline;
    this.facts = [...convention.facts, ...readDeclarations(this.signature, tensors)];
    this.#checker = new ArgumentChecker(this.signature, this.facts, model.first);
    const { parameters, returns } = this.signature;
    this.hasClasses = model.copies.length > 1 && [returns, ...parameters.map(({ type }) => type)].some(holdsClass);
    if (this.device === 'cpu' && model.first.copies.length === 1) {
      this.#quickCalls = new QuickCalls(() => !model.disposed && Boolean(this.optimization()?.hasFixedWork));
    }
    this.copies = [this, ...model.copies.slice(1).map((copy) => new Invoker(copy, path, tensors, form))];
  }

  get quantized(): boolean {
    return (this.model.settings.quantize ?? this.model.manifest.get('quantize')) !== undefined;
  }

  get concurrency(): number {
    if (!this.#mayUseAnyCopy(undefined)) return this.model.settings.concurrency;
    return this.copies.reduce((sum, { model }) => sum + model.settings.concurrency, 0);
  }

  get maxRows(): number {
    return this.#convention.maxRows;
  }

  get storedRules(): Settings['rules'] {
    return this.model.manifest.get('batching')?.get(this.path) ?? [];
  }

  get hasGraph(): boolean {
    return this.#convention.hasGraph ?? false;
  }

  get stateful(): boolean {
    return this.model.state.isWrittenBy(this.path);
  }

  get stateVersion(): number {
    const { state } = this.model;
    return state.version > 0 && state.isReadBy(this.path) ? state.version : 0;
  }

  describeState(): string[] {
    const { state } = this.model;
    return state.isReadBy(this.path) ? state.writers.map(describeWrites) : [];
  }

  describeSizes(): string[] {
    return this.#convention.describeSizes?.() ?? [];
  }

  /** Null for a format that runs no graph. */
  optimization(): Optimization | null {
    this.assertOpen();
    return performSync(() => addon().optimization(this.#native.handle)) as Optimization | null;
  }

  assertOpen(): void {
    this.model.assertOpen();
  }

  check(request: unknown, style: CallStyle, sample = false): Value[] {
    this.assertOpen();
    const args = this.checkTypes(request, style, sample);
    if (!sample) this.checkTogether(args);
    // A getter in the request may have disposed of the model.
    this.assertOpen();
    return args;
  }

  /** The first half of `check`: each argument by itself. */
  checkTypes(request: unknown, style: CallStyle, sample: boolean): Value[] {
    return this.#checker.check(request, style, sample);
  }

  /** The second half of `check`: the format's constraints across arguments, such as sizes that must be equal. */
  checkTogether(args: readonly Value[]): void {
    this.#convention.check?.(args);
  }

  /** Throws synchronously if batching has built arguments that the method cannot take. */
  run(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions): Promise<unknown> {
    endPendingYield();
    const quick = signal || options ? undefined : this.#quickCalls;
    const route = quick?.routeOf(args);
    if (quick && route === 'here') return quick.runHere(() => this.runSyncHere(args));
    if (quick && route === 'timed') return this.#runHere(args, undefined, undefined, quick.timer());
    if (this.model.first.copies.length === 1) return this.#runHere(args, signal, options);
    const copy = this.#copyFor(options);
    return countPending(copy.model, copy.#runHere(args, signal, options));
  }

  runGroup(requests: readonly GroupRequest[]): Promise<unknown[]> {
    endPendingYield();
    const copy = this.#copyFor(requests[0]?.options);
    const callee: GroupCallee = {
      method: copy.#native.handle,
      owner: this.model.first,
      lower: ({ args, options }) => copy.#lower(args, options),
      explain: (failure, { args }) => copy.#convention.explain(failure, args, this.facts),
    };
    const outcomes = callGroup(callee, requests);
    return this.model.first.copies.length === 1 ? outcomes : (countPending(copy.model, outcomes) as Promise<unknown[]>);
  }

  /** The report of the first copy that has run a group. */
  lockstepReport(): LockstepReport {
    const reports = this.copies.map(
      (copy) => performSync(() => addon().lockstepReport(copy.#native.handle)) as LockstepReport,
    );
    return reports.find(({ sites, obstacle }) => sites.length > 0 || obstacle) ?? (reports[0] as LockstepReport);
  }

  runSync(args: readonly Value[], options?: NativeCallOptions): unknown {
    return this.#copyFor(options).runSyncHere(args, options);
  }

  /** Runs on this copy of the model, even if another is less busy. */
  runSyncHere(args: readonly Value[], options?: NativeCallOptions): unknown {
    const call = this.#lower(args, options);
    const result = performSync((ticket) => send(ticket, this.#native.handle, call), this.#operation(args, undefined));
    return call.lift ? call.lift(result) : result;
  }

  widen(): { positions: number[]; run: Run } | undefined {
    if (this.#widened || this.#native.widenable.length === 0) return this.#widened;
    const handles = this.copies.map(({ model }) => model.open(this.path, 'widened').handle);
    const run: Run = (args, signal) => {
      const copy = this.#copyFor(undefined);
      const handle = handles[this.copies.indexOf(copy)] as Handle<'method'>;
      return countPending(
        copy.model,
        perform((ticket) => send(ticket, handle, { args, options: undefined }), { owner: this.model.first, signal }),
      );
    };
    this.#widened = { positions: this.#native.widenable, run };
    return this.#widened;
  }

  retain(backlog: Backlog): void {
    this.model.retain(backlog, this.path);
  }

  release(backlog: Backlog): void {
    this.model.release(backlog);
  }

  /**
   * Whether any copy of the model may take the call. The model's state and class instances exist only in the first
   * copy, and a sequence's state and resident tensors only in the copy that made them.
   */
  #mayUseAnyCopy(options: NativeCallOptions | undefined): boolean {
    if (this.copies.length === 1 || this.hasClasses) return false;
    if ((options?.kind ?? 'plain') !== 'plain' || options?.resident) return false;
    const { state } = this.model;
    return !(state.isReadBy(this.path) && state.writingMethods.length > 0);
  }

  #copyFor(options: NativeCallOptions | undefined): Invoker {
    return this.#mayUseAnyCopy(options) ? leastBusyCopy(this.copies) : this;
  }

  #runHere(args: readonly Value[], signal?: AbortSignal, options?: NativeCallOptions, onResult?: () => void) {
    const call = this.#lower(args, options);
    const operation = this.#operation(args, signal, onResult);
    const result = perform((ticket) => send(ticket, this.#native.handle, call), operation);
    return call.lift ? result.then(call.lift) : result;
  }

  #lower(args: readonly Value[], options: NativeCallOptions | undefined): LoweredCall {
    const isStep = options?.kind === 'step';
    if (this.stateful && !isStep) this.model.state.beforeWrite();
    const call = this.#convention.lower(args, options);
    const { lift } = call;
    if (!lift || !isStep) return call;
    // A sequence's state comes back beside the result.
    return { ...call, lift: (both) => (both as unknown[]).with(0, lift((both as unknown[])[0])) };
  }

  #operation(args: readonly Value[], signal: AbortSignal | undefined, onResult?: () => void): OperationOptions {
    const explain = (failure: Failure) => this.#convention.explain(failure, args, this.facts);
    return { owner: this.model.first, signal, onResult, explain };
  }
}
