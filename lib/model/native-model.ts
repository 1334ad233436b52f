import type { Backlog } from '../batching/settings/target.js';
import type { MethodForm } from '../bridge/addon.js';
import { addon } from '../bridge/addon.js';
import type { ModelDescription, NativeMethod, StateUse } from '../bridge/descriptions.js';
import { perform, performSync } from '../bridge/operations.js';
import type { Format, OpenedFile } from '../formats/common/contract.js';
import { TorchError } from '../support/errors.js';
import type { Handle } from '../support/handles.js';
import { ModelState } from './state.js';

export interface ModelSettings {
  readonly format: Format;
  readonly device: string;
  readonly dtype: 'float16' | 'bfloat16' | 'float32' | undefined;
  readonly concurrency: number;
}

/** The lifetime of one native model, which all its methods and batchers share. */
export class NativeModel {
  readonly state: ModelState;
  readonly #handle: Handle<'model'>;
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
  }

  get disposed(): boolean {
    return this.#disposal !== undefined;
  }

  assertOpen(): void {
    if (this.#disposal) throw new TorchError('ERR_TORCH_DISPOSED', 'This model was disposed. Load it again.');
  }

  open(path: string, form: MethodForm): NativeMethod {
    const [handle, { stateUses, ...method }] = performSync(() => addon().openMethod(this.#handle, path, form), {
      owner: this,
    }) as [Handle<'method'>, Omit<NativeMethod, 'handle'> & { stateUses: StateUse[] }];
    this.state.update(stateUses);
    return { handle, ...method };
  }

  attribute(path: string): unknown {
    return performSync(() => addon().attribute(this.#handle, path), { owner: this });
  }

  /** Holds off disposal for calls that wait in a batcher. The addon itself waits for those that have reached it. */
  retain(backlog: Backlog, method: string): void {
    this.state.addBacklog(backlog, method);
  }

  release(backlog: Backlog): void {
    this.state.removeBacklog(backlog);
    if (!this.state.hasBacklog) this.#whenReleased?.();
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
    await perform((ticket) => addon().close(ticket, this.#handle));
  }

  /** For a model that no caller has seen yet. */
  disposeSync(): void {
    this.#disposal = Promise.resolve();
    performSync((ticket) => addon().close(ticket, this.#handle));
  }
}
