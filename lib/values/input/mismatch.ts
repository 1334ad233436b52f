import { types } from 'node:util';
import { TorchError } from '../../support/errors.js';
import { MAX_DEPTH } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { listNames, plural, shorten, spellShape } from '../../support/text.js';
import { formatPath, type Step } from '../schema/paths.js';
import { isTypedArray } from '../tensor/dtypes.js';
import { Tensor } from '../tensor/tensor.js';

/**
 * A value that does not fit. It collects its path while the walk unwinds, so a good value pays nothing for paths,
 * and it is no Error, so trying the members of a union captures no stacks.
 */
export class Mismatch {
  readonly steps: Step[] = [];

  constructor(
    readonly problem: string,
    /** Set where trying another member of a union cannot help. */
    readonly final: { code?: TorchError['code']; cause?: unknown } | undefined = undefined,
  ) {}

  static expected(expected: string, received: unknown, fix?: string): Mismatch {
    return new Mismatch(`expected ${expected}, got ${describeValue(received)}.${fix ? ` ${fix}` : ''}`);
  }

  static tooDeep(): Mismatch {
    return new Mismatch(`it nests deeper than the limit of ${MAX_DEPTH} levels. Does it contain itself?`, {});
  }

  /** Whatever was thrown below `steps`, as a mismatch there. Anything else came from the caller's getter or proxy. */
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
      // What was thrown has getters or traps of its own.
      return new Mismatch('reading it threw.', { cause: thrown });
    }
  }

  toError(): TorchError {
    const path = this.steps.length > 0 ? formatPath(this.steps) : undefined;
    const message = path === undefined ? this.problem : `${shorten(path, 200)}: ${this.problem}`;
    return new TorchError(this.final?.code ?? 'ERR_TORCH_ARGUMENT', message, { path, cause: this.final?.cause });
  }
}

/** Runs code that reads a caller's value, whose getters and proxies may throw anything. Only a TorchError gets out. */
export function reading<T>(where: string, read: () => T): T {
  try {
    return read();
  } catch (thrown) {
    throw types.isNativeError(thrown) && thrown instanceof TorchError ? thrown : Mismatch.at(thrown, where).toError();
  }
}

/** Words every error about an option or a function's own argument: where, what was expected, what came. */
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
  if (Tensor.isTensor(value)) return `a Tensor of ${value.dtype} ${spellShape(value.shape)}`;
  if (Array.isArray(value)) return `an array of ${plural(value.length, 'item')}`;
  if (types.isPromise(value)) return 'a Promise (await it)';
  if (isPlainObject(value)) {
    const keys = Object.keys(value);
    return keys.length === 0 ? 'an empty object' : `an object with the keys ${listNames(keys)}`;
  }
  const name = String(value.constructor?.name ?? 'Object');
  return `${/^[AEIO]/.test(name) ? 'an' : 'a'} ${name}${isTypedArray(value) ? ` of length ${value.length}` : ''}`;
}
