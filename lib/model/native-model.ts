import type { Backlog } from '../batching/settings/target.js';
import { addon, type Handle } from '../bridge/addon.js';
import { perform, performSync } from '../bridge/operations.js';
import type { CompiledMethod } from '../formats/aoti/convention.js';
import type { ModelFormat } from '../formats/identify.js';
import type { Example } from '../formats/torchscript/examples.js';
import { TorchError } from '../support/errors.js';
import type { SignatureDescription } from '../values/schema/signature.js';
import { ModelState, type StateUse } from './state.js';

/** What the addon says of a model when it has loaded it. */
export interface ModelDescription {
  methods: string[];
  /** A Map if a name is not UTF-8. */
  extraFiles: Record<string, string | Buffer> | Map<string | Buffer, string | Buffer>;
  /** By method. */
  examples: Record<string, Example>;
  /** An operator that runs in training mode whatever the module's mode is. */
  bakedTraining: string | null;
  stateUses: StateUse[];
  parameters: number;
  operators: string[];
}

export interface NativeMethod {
  handle: Handle<'method'>;
  signature: SignatureDescription;
  /** Positions of the parameters that take a list in the widened method. */
  widenable: number[];
  /** The dict keys and list lengths that the result always has, nested as it is; null where they may vary. */
  outline: unknown;
  /** For a compiled package. */
  compiled?: CompiledMethod;
}

/** What one pass of the optimiser did to a method. */
export interface PassReport {
  name: string;
  changes: number;
  failure: string | null;
}

export interface Optimization {
  /** The graph that runs, as text. */
  listing: string;
  passes: PassReport[];
}

export interface ModelSettings {
  readonly format: ModelFormat;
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
    readonly compiledMethods?: ReadonlyMap<string, CompiledMethod>,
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

  open(path: string, widened: boolean): NativeMethod {
    const [handle, { stateUses, ...method }] = performSync(() => addon().openMethod(this.#handle, path, widened), {
      owner: this,
    }) as [Handle<'method'>, Omit<NativeMethod, 'handle'> & { stateUses: StateUse[] }];
    this.state.update(stateUses);
    const compiled = this.compiledMethods?.get(path);
    return {
      handle,
      ...method,
      ...(compiled && { compiled, signature: compiled.signature, outline: compiled.outline }),
    };
  }

  attribute(path: string): unknown {
    return performSync(() => addon().attribute(this.#handle, path), { owner: this });
  }

  /** For calls that were accepted but have not reached the addon. It waits for its own by itself. */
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
