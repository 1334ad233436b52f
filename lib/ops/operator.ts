import { addon } from '../bridge/addon.js';
import type { NativeOverload, OperatorParameter } from '../bridge/descriptions.js';
import { performSync } from '../bridge/operations.js';
import { writeValues } from '../bridge/writer.js';
import { TorchError } from '../support/errors.js';
import { isPlainObject } from '../support/objects.js';
import { CheckContext, type Checker } from '../values/input/check-context.js';
import { describeValue, Mismatch, reading } from '../values/input/mismatch.js';
import { formatType } from '../values/schema/types.js';
import { Tensor } from '../values/tensor/tensor.js';
import type { Value } from '../values/tree/value.js';
import { isContainer } from '../values/tree/walk.js';
import { isFixed, overloadsOf, takesSpreadInts } from './overloads.js';
import { parameterChecker, type Strictness } from './parameters.js';

interface OperatorArguments {
  readonly args: readonly unknown[];
  readonly keywords: Readonly<Record<string, unknown>>;
  /** The tensor that a method was called on. */
  readonly self: Tensor | undefined;
}

const DEFAULT: Value = { kind: 'default' };
const { allocUnsafeSlow } = Buffer;
const allocate = (bytes: number) => allocUnsafeSlow(bytes).buffer;

/** Whether a last argument holds keyword arguments. A complex number and a tensor's JSON are plain objects too. */
function isKeywords(value: unknown): value is Record<string, unknown> {
  return (
    isPlainObject(value) &&
    !('re' in value && 'im' in value) &&
    !('data' in value && ('shape' in value || 'dims' in value))
  );
}

class Overload {
  readonly native: NativeOverload;
  /** The parameters that a caller can give. */
  readonly #settable: readonly OperatorParameter[];
  readonly #checkers: Record<Strictness, Checker[]>;

  constructor(operator: string, native: NativeOverload) {
    this.native = native;
    this.#settable = native.parameters.filter((each) => !isFixed(each));
    const checkers = (strictness: Strictness) =>
      native.parameters.map((each) => parameterChecker(operator, each, strictness));
    this.#checkers = { exact: checkers('exact'), loose: checkers('loose') };
  }

  /** Matches the arguments to the parameters. Returns undefined if their number or their names do not fit. */
  bind({ args, keywords, self }: OperatorArguments): Map<OperatorParameter, unknown> | undefined {
    const given = new Map<OperatorParameter, unknown>();
    const own = this.#settable.find(({ name }) => name === 'self') ?? this.#settable[0];
    if (self && own?.type.kind !== 'tensor') return undefined;
    if (self && own) given.set(own, self);
    const rest = this.#settable.filter((each) => !given.has(each));
    const isSpread = takesSpreadInts(rest) && args.length > 0 && args.every((each) => typeof each !== 'object');
    for (const [position, value] of (isSpread ? [args] : args).entries()) {
      const parameter = rest[position];
      if (!parameter || parameter.keywordOnly) return undefined;
      if (value !== undefined) given.set(parameter, value);
    }
    for (const [name, value] of Object.entries(keywords)) {
      // Python's functions say `input` where the schemas say `self`.
      const parameter =
        rest.find((each) => each.name === name) ?? rest.find((each) => each.name === 'self' && name === 'input');
      if (value === undefined && parameter) continue;
      if (!parameter || given.has(parameter)) return undefined;
      given.set(parameter, value);
    }
    return rest.every(
      (each) => given.has(each) || each.hasDefault || (each.keywordOnly && each.type.kind === 'optional'),
    )
      ? given
      : undefined;
  }

  /** Throws a Mismatch. */
  check(given: Map<OperatorParameter, unknown>, strictness: Strictness): Value[] {
    const context = new CheckContext(undefined, false);
    return this.native.parameters.map((parameter, index) => {
      if (!given.has(parameter)) return parameter.hasDefault ? DEFAULT : null;
      try {
        return (this.#checkers[strictness][index] as Checker)(given.get(parameter), undefined, context);
      } catch (thrown) {
        throw Mismatch.at(thrown, parameter.name);
      }
    });
  }

  /** The overload's signature, in Python's notation. */
  describe(name: string): string {
    const firstKeyword = this.#settable.find(({ keywordOnly }) => keywordOnly);
    const parameters = this.#settable.map((each) => {
      const type = each.enumeration === 'dtype' ? 'dtype' : formatType(each.type);
      return `${each === firstKeyword ? '*, ' : ''}${each.name}${each.hasDefault ? '?' : ''}: ${type}`;
    });
    return `${name}(${parameters.join(', ')})`;
  }
}

/** The device of the first tensor that is not on the CPU, or else the value of a `device` argument. */
function deviceOf(values: readonly Value[]): string | undefined {
  let named: string | undefined;
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    const found = Tensor.isTensor(value) ? value.device : isContainer(value) ? deviceOf(value.items) : undefined;
    if (found !== undefined && found !== 'cpu') return found;
    if ('kind' in value && value.kind === 'device') named = value.name;
  }
  return named;
}

/** One ATen operator, with all its overloads. */
export class Operator {
  readonly #name: string;
  #overloads: Overload[] | undefined;

  constructor(name: string) {
    this.#name = name;
  }

  call(all: readonly unknown[], self?: Tensor): unknown {
    const call = reading(this.#name, (): OperatorArguments => {
      const last = all.at(-1);
      return isKeywords(last)
        ? { args: all.slice(0, -1), keywords: { ...last }, self }
        : { args: all, keywords: {}, self };
    });
    const [{ native }, values] = this.#choose(call);
    const { tape, attachments } = writeValues(values);
    return performSync(() => addon().operate(native.handle, deviceOf(values) ?? 'cpu', tape, attachments, allocate), {
      explain: (failure) => ({ ...failure, message: `${this.#name}: ${failure.message}` }),
    });
  }

  #choose(call: OperatorArguments): [Overload, Value[]] {
    this.#overloads ??= overloadsOf(this.#name).map((native) => new Overload(this.#name, native));
    const bound = this.#overloads.map((overload) => overload.bind(call));
    let closest: Mismatch | undefined;
    for (const strictness of ['exact', 'loose'] as const) {
      closest = undefined;
      for (const [index, overload] of this.#overloads.entries()) {
        const given = bound[index];
        try {
          if (given) return [overload, overload.check(given, strictness)];
        } catch (thrown) {
          closest ??= Mismatch.at(thrown);
          if (Mismatch.at(thrown).final) throw Mismatch.at(thrown).toError();
        }
      }
    }
    throw this.#noneFits(call, bound.filter(Boolean).length === 1 ? closest?.toError() : undefined);
  }

  #noneFits({ args, keywords }: OperatorArguments, only: TorchError | undefined): TorchError {
    const overloads = (this.#overloads ?? []).map((each) => `\n  ${each.describe(this.#name)}`);
    if (overloads.length === 0) return new TorchError('ERR_TORCH_OPERATOR', `This LibTorch has no ${this.#name}.`);
    const given = [
      ...args.slice(0, 20).map(describeValue),
      ...Object.entries(keywords).map(([name, value]) => `${name}: ${describeValue(value)}`),
    ];
    const message = `No overload of ${this.#name} takes (${given.join(', ')}). ${only ? `${only.message} ` : ''}It has:${[...new Set(overloads)].join('')}`;
    return new TorchError('ERR_TORCH_ARGUMENT', message, { path: only?.path });
  }
}
