import type { Backlog } from '../../batching/settings/target.js';
import { addon, type MethodForm, type StepCall } from '../../bridge/addon.js';
import type { ModelDescription, NativeMethod } from '../../bridge/descriptions.js';
import { perform, performSync } from '../../bridge/operations.js';
import type { Format, OpenedFile } from '../../formats/common/contract.js';
import { Manifest } from '../../formats/manifest/manifest.js';
import { TorchError } from '../../support/errors.js';
import type { Handle } from '../../support/handles.js';
import { setOwn } from '../../support/objects.js';
import { ModelState } from './state.js';

interface Dependent {
  close(): Promise<void>;
}

export interface ModelSettings {
  readonly format: Format;
  readonly device: string;
  readonly dtype: 'float16' | 'bfloat16' | 'float32' | undefined;
  readonly concurrency: number;
  readonly quantize: string | undefined;
  readonly cudaGraphs: boolean;
}

/** The lifetime of one native model, which all its methods and batchers share. */
export class NativeModel {
  readonly state: ModelState;
  readonly extraFiles: Record<string, Buffer> = {};
  readonly manifest: Manifest;
  /** With the `devices` option, `first` is the copy that represents the model, and `first.copies` lists every copy. */
  first: NativeModel = this;
  copies: readonly NativeModel[] = [this];
  /** Calls that have not ended, counted only where there are several copies. Infinite once its device is lost. */
  pendingCalls = 0;
  readonly #handle: Handle<'model'>;
  readonly #dependents = new Set<WeakRef<Dependent>>();
  #disposal: Promise<void> | undefined;
  #whenReleased: (() => void) | undefined;

  constructor(
    handle: Handle<'model'>,
    readonly description: ModelDescription,
    readonly settings: ModelSettings,
    readonly file: OpenedFile,
  ) {
    this.#handle = handle;
    this.state = new ModelState(description.stateUses);
    const files = description.extraFiles;
    for (const [name, contents] of files instanceof Map ? files : Object.entries(files)) {
      setOwn(this.extraFiles, String(name), typeof contents === 'string' ? Buffer.from(contents) : contents);
    }
    this.manifest = new Manifest(this.extraFiles);
  }

  adoptCopies(others: readonly NativeModel[]): void {
    this.copies = [this, ...others];
    for (const other of others) other.first = this;
  }

  get disposed(): boolean {
    return this.#disposal !== undefined;
  }

  assertOpen(): void {
    if (this.first.#disposal) throw new TorchError('ERR_TORCH_DISPOSED', 'This model was disposed. Load it again.');
  }

  open(path: string, form: MethodForm): NativeMethod {
    const [handle, { stateUses, ...method }] = performSync(() => addon().openMethod(this.#handle, path, form), {
      owner: this.first,
    }) as [Handle<'method'>, Omit<NativeMethod, 'handle'> & Pick<ModelDescription, 'stateUses'>];
    this.state.update(stateUses);
    return { handle, ...method };
  }

  /** Reads from the state of `sequence` if one is given, and otherwise from the model's own state. */
  attribute(path: string, sequence?: StepCall): unknown {
    return performSync(() => addon().attribute(this.#handle, path, sequence), { owner: this.first });
  }

  async whenIdle(copies = this.copies): Promise<void> {
    // Disposal releases the handles, but it waits for every accepted call itself.
    if (this.#disposal) await Promise.allSettled([this.#disposal]);
    else await Promise.allSettled(copies.map((copy) => perform((ticket) => addon().takeTurn(ticket, copy.#handle))));
  }

  /** Delays disposal for calls that wait in a batcher. The addon itself waits for the calls that have reached it. */
  retain(backlog: Backlog, method?: string): void {
    this.state.addBacklog(backlog, method);
  }

  release(backlog: Backlog): void {
    this.state.removeBacklog(backlog);
    if (!this.state.hasBacklog) this.#whenReleased?.();
  }

  /** For whatever holds native memory on the model's behalf. The model does not keep it from being collected. */
  closeOnDispose(dependent: Dependent): void {
    for (const each of this.#dependents) if (!each.deref()) this.#dependents.delete(each);
    this.#dependents.add(new WeakRef(dependent));
  }

  dispose(): Promise<void> {
    this.#disposal ??= this.#close();
    return this.#disposal;
  }

  async #close(): Promise<void> {
    if (this.state.hasBacklog) {
      await new Promise<void>((resolve) => {
        this.#whenReleased = resolve;
      });
    }
    const others = this.copies.slice(1).map((other) => other.dispose());
    await Promise.all([perform((ticket) => addon().close(ticket, this.#handle)), ...others]);
    await Promise.all([...this.#dependents].map((each) => each.deref()?.close()));
  }

  /** For a model that no caller has seen yet. */
  disposeSync(): void {
    this.#disposal = Promise.resolve();
    performSync((ticket) => addon().close(ticket, this.#handle));
  }
}
