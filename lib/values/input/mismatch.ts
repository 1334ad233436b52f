import { types } from 'node:util';
import { TorchError } from '../../support/errors.js';
import { MAX_DEPTH } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { formatShape, listNames, plural, shorten } from '../../support/text.js';
import { formatPath, type Step } from '../schema/paths.js';
import { isTypedArray } from '../tensor/dtypes.js';
import { Tensor } from '../tensor/tensor.js';

/**
 * Thrown for a value that does not fit its type. The path is collected while the stack unwinds, so valid values cost
 * no work on paths. It does not extend Error, so that trying the members of a Union captures no stack traces.
 */
export class Mismatch {
  readonly steps: Step[] = [];

  constructor(
    readonly problem: string,
    /** Set if trying another member of a Union cannot help. */
    readonly final: { code?: TorchError['code']; cause?: unknown } | undefined = undefined,
  ) {}

  static expected(expected: string, received: unknown, fix?: string): Mismatch {
    return new Mismatch(`expected ${expected}, got ${describeValue(received)}.${fix ? ` ${fix}` : ''}`);
  }

  static tooDeep(): Mismatch {
    return new Mismatch(`it nests deeper than the limit of ${MAX_DEPTH} levels. Does it contain itself?`, {});
  }

  /** Puts `steps` before a mismatch's path. Any other thrown value, as from a caller's getter, is wrapped first. */
  static at(thrown: unknown, ...steps: Step[]): Mismatch {
    const mismatch = Mismatch.#from(thrown);
    mismatch.steps.unshift(...steps);
    return mismatch;
  }

  static #from(thrown: unknown): Mismatch {
    try {
      if (thrown instanceof Mismatch) return thrown;
      if (thrown instanceof TorchError) return new Mismatch(thrown.message, { code: thrown.code });
      const reason = types.isNativeError(thrown) ? shorten(thrown.message, 200) : describeValue(thrown);
      return new Mismatch(`reading it threw: ${reason}`, { cause: thrown });
    } catch {
      // The thrown value itself has getters or proxy traps that throw.
      return new Mismatch('reading it threw.', { cause: thrown });
    }
  }

  toError(): TorchError {
    const path = this.steps.length > 0 ? formatPath(this.steps) : undefined;
    const message = path === undefined ? this.problem : `${shorten(path, 200)}: ${this.problem}`;
    return new TorchError(this.final?.code ?? 'ERR_TORCH_ARGUMENT', message, { path, cause: this.final?.cause });
  }
}

/** Runs code that reads a caller's value, whose getters and proxies may throw anything. Throws only TorchErrors. */
export function reading<T>(where: string, read: () => T): T {
  try {
    return read();
  } catch (thrown) {
    throw types.isNativeError(thrown) && thrown instanceof TorchError ? thrown : Mismatch.at(thrown, where).toError();
  }
}

/** The error for a bad option or function argument: its name, what was expected, and what was received. */
export function argumentError(where: string, expected: string, received: unknown, fix?: string): TorchError {
  return new TorchError('ERR_TORCH_ARGUMENT', `${where}: ${Mismatch.expected(expected, received, fix).problem}`);
}

export function describeValue(value: unknown): string {
  try {
    return describeUntrusted(value);
  } catch {
    return 'an object that cannot be read';
  }
}

function describeUntrusted(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (typeof value === 'string') return `the string ${JSON.stringify(shorten(value, 40))}`;
  if (typeof value === 'bigint') return `the bigint ${shorten(String(value), 40)}n`;
  if (typeof value === 'number' || typeof value === 'boolean') return `the ${typeof value} ${value}`;
  if (typeof value !== 'object') return `a ${typeof value}`;
  if (Tensor.isTensor(value)) return `a Tensor of ${value.dtype} ${formatShape(value.shape)}`;
  if (Array.isArray(value)) return `an array of ${plural(value.length, 'item')}`;
  if (types.isPromise(value)) return 'a Promise (await it)';
  if (isPlainObject(value)) {
    const keys = Object.keys(value);
    return keys.length === 0 ? 'an empty object' : `an object with the keys ${listNames(keys)}`;
  }
  const name = String(value.constructor?.name ?? 'Object');
  return `${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}${isTypedArray(value) ? ` of length ${value.length}` : ''}`;
}
