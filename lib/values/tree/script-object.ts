import { type InspectOptions, inspect } from 'node:util';
import { TorchError } from '../../support/errors.js';
import type { Handle } from '../../support/handles.js';
import { setOwn } from '../../support/objects.js';
import { backend } from '../tensor/backend.js';

interface Origin {
  /** Identifies the model that returned it. */
  readonly owner: object | undefined;
  readonly className: string;
}

/**
 * An instance of a TorchScript class. Its fields are properties and its methods are synchronous functions.
 * It is a copy that only its own methods change.
 */
export class ScriptObject {
  [member: string]: unknown;
  readonly #handle: Handle<'object'>;
  readonly #origin: Origin;

  /** @internal */
  constructor(handle: Handle<'object'>, origin: Origin, methods: readonly string[], fields: Record<string, unknown>) {
    if (!Array.isArray(methods)) throw new TorchError('ERR_TORCH_ARGUMENT', 'Only a model can make a ScriptObject.');
    this.#handle = handle;
    this.#origin = origin;
    for (const name of methods) {
      // A method named `then` would make the object a thenable, and awaiting the object would call the method.
      if (name !== 'then') Object.defineProperty(this, name, { value: this.#method(name), configurable: true });
    }
    this.#setFields(fields);
  }

  /** @internal */
  static originOf(value: unknown): Origin | undefined {
    return typeof value === 'object' && value !== null && #origin in value ? value.#origin : undefined;
  }

  /** @internal */
  static handleOf(object: ScriptObject): Handle<'object'> {
    return object.#handle;
  }

  /** The fields are read-only, because an assignment would not reach the native object. */
  #setFields(fields: Record<string, unknown>): void {
    for (const [name, value] of Object.entries(fields)) {
      Reflect.defineProperty(this, name, { value, enumerable: true, configurable: true });
    }
  }

  #method(name: string): (...args: unknown[]) => unknown {
    const call = backend.bindMethod(this.#handle, name, this.#origin.owner);
    return (...args) => {
      const [result, fields] = call(args);
      this.#setFields(fields);
      return result;
    };
  }

  [inspect.custom](depth: number, options: InspectOptions): string {
    const fields: Record<string, unknown> = {};
    for (const [name, value] of Object.entries(this)) setOwn(fields, name, value);
    return `${ScriptObject.originOf(this)?.className ?? 'ScriptObject'} ${inspect(fields, { ...options, depth })}`;
  }
}
