import { type InspectOptions, inspect } from 'node:util';
import { addon, type Handle } from '../../bridge/addon.js';
import { performSync } from '../../bridge/operations.js';
import { writeValues } from '../../bridge/writer.js';
import { TorchError } from '../../support/errors.js';
import { setOwn } from '../../support/objects.js';
import { ArgumentChecker } from '../check/arguments.js';
import { Signature, type SignatureDescription } from '../schema/signature.js';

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
      // A method named then would make every promise of this object call it.
      if (name !== 'then') Object.defineProperty(this, name, { value: this.#method(name), configurable: true });
    }
    this.#show(fields);
  }

  /** @internal */
  static originOf(value: unknown): Origin | undefined {
    return typeof value === 'object' && value !== null && #origin in value ? value.#origin : undefined;
  }

  /** @internal */
  static handleOf(object: ScriptObject): Handle<'object'> {
    return object.#handle;
  }

  /** Read-only, since an assignment would not reach the native object. */
  #show(fields: Record<string, unknown>): void {
    for (const [name, value] of Object.entries(fields)) {
      Reflect.defineProperty(this, name, { value, enumerable: true, configurable: true });
    }
  }

  #method(name: string): (...args: unknown[]) => unknown {
    let checker: ArgumentChecker | undefined;
    return (...args) => {
      const { owner } = this.#origin;
      if (!checker) {
        const description = performSync(() => addon().describeObjectMethod(this.#handle, name), { owner });
        checker = new ArgumentChecker(new Signature(description as SignatureDescription), [], owner);
      }
      const { tape, attachments } = writeValues(checker.check(args, 'call'));
      const [result, fields] = performSync(() => addon().callObjectMethod(this.#handle, name, tape, attachments), {
        owner,
      }) as [unknown, Record<string, unknown>];
      this.#show(fields);
      return result;
    };
  }

  [inspect.custom](depth: number, options: InspectOptions): string {
    const fields: Record<string, unknown> = {};
    for (const [name, value] of Object.entries(this)) setOwn(fields, name, value);
    return `${ScriptObject.originOf(this)?.className ?? 'ScriptObject'} ${inspect(fields, { ...options, depth })}`;
  }
}
