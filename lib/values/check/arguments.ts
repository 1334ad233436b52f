import { isPlainObject } from '../../support/objects.js';
import { listNames, plural } from '../../support/text.js';
import { CheckContext, type Checker } from '../input/check-context.js';
import { describeValue, Mismatch } from '../input/mismatch.js';
import type { Facts, FactsAt } from '../input/tensor-facts.js';
import { PathMatcher, type Pattern } from '../schema/paths.js';
import type { Parameter, Signature } from '../schema/signature.js';
import { alternatives } from '../schema/type-paths.js';
import type { Value } from '../tree/value.js';
import { checkerFor } from './checker.js';
import { type CallStyle, suggestCall } from './suggestions.js';

/** Arguments by position, or by name. */
export type Request = readonly unknown[] | Readonly<Record<string, unknown>>;

interface Slot {
  readonly name: string;
  readonly check: Checker;
  readonly known: FactsAt;
  /** The value of an omitted argument. Undefined if the argument is required. */
  readonly fallback: Value | undefined;
}

const PLAIN_KINDS = ['int', 'float', 'bool', 'str'];

function fallbackOf(parameter: Parameter, check: Checker): Value | undefined {
  const { type } = parameter;
  if (!('default' in parameter)) {
    const nullable = type.kind === 'optional' || alternatives(type).some(({ kind }) => kind === 'none');
    return nullable ? null : undefined;
  }
  if (parameter.default === null) return null;
  // A plain default is passed explicitly, so that the call batches with calls that give the same value.
  const plain = PLAIN_KINDS.includes(type.kind === 'optional' ? type.element.kind : type.kind);
  return plain ? check(parameter.default, undefined, new CheckContext(undefined, false)) : { kind: 'default' };
}

/** Binds a request to a signature's parameters and checks each argument. */
export class ArgumentChecker {
  readonly #signature: Signature;
  readonly #owner: object | undefined;
  readonly #slots: readonly Slot[];

  constructor(signature: Signature, facts: readonly Pattern<Facts>[], owner: object | undefined) {
    const known = new PathMatcher(facts);
    this.#signature = signature;
    this.#owner = owner;
    this.#slots = signature.parameters.map((parameter) => {
      const check = checkerFor(parameter.type);
      return { name: parameter.name, check, known: known.step(parameter.name), fallback: fallbackOf(parameter, check) };
    });
  }

  /** Returns one Value for each parameter. The tensors still share memory with the caller's buffers. */
  check(request: unknown, style: CallStyle, sample = false): Value[] {
    try {
      return this.#checkPositions(this.#bind(request), sample);
    } catch (thrown) {
      const mismatch = Mismatch.at(thrown);
      const suggestion = mismatch.final
        ? undefined
        : suggestCall(this.#signature, request, style, this.#accepts(sample));
      if (suggestion === undefined) throw mismatch.toError();
      throw Mismatch.at(new Mismatch(`${mismatch.problem} Did you mean ${suggestion}?`), ...mismatch.steps).toError();
    }
  }

  #accepts(sample: boolean): (request: unknown) => boolean {
    return (request) => {
      try {
        this.#checkPositions(this.#bind(request), sample);
        return true;
      } catch {
        return false;
      }
    };
  }

  #bind(request: unknown): readonly unknown[] {
    if (Array.isArray(request)) return request;
    if (!isPlainObject(request)) {
      throw new Mismatch(
        `A request is an array of arguments or an object of named ones, got ${describeValue(request)}.`,
      );
    }
    const names = this.#slots.map(({ name }) => name);
    const unknown = Object.keys(request).find((key) => !names.includes(key));
    if (unknown !== undefined) {
      const problem = `${this.#signature.name} has no such parameter. It takes ${listNames(names) || 'none'}.`;
      throw Mismatch.at(new Mismatch(problem), unknown);
    }
    return names.map((name) => {
      try {
        return Object.hasOwn(request, name) ? request[name] : undefined;
      } catch (thrown) {
        throw Mismatch.at(thrown, name);
      }
    });
  }

  #checkPositions(given: readonly unknown[], sample: boolean): Value[] {
    const slots = this.#slots;
    if (given.length > slots.length) throw new Mismatch(this.#countProblem(given.length));
    for (let index = given.length; index < slots.length; index++) {
      const { name, fallback } = slots[index] as Slot;
      if (fallback === undefined) throw Mismatch.at(new Mismatch(`missing. ${this.#countProblem(given.length)}`), name);
    }
    const context = new CheckContext(this.#owner, sample);
    const values: Value[] = [];
    for (let index = 0; index < slots.length; index++) {
      const { name, check, known, fallback } = slots[index] as Slot;
      try {
        const value = given[index];
        values.push(value === undefined && fallback !== undefined ? fallback : check(value, known, context));
      } catch (thrown) {
        throw Mismatch.at(thrown, name);
      }
    }
    return values;
  }

  #countProblem(count: number): string {
    const most = this.#slots.length;
    const least = this.#slots.findLastIndex(({ fallback }) => fallback === undefined) + 1;
    return `${this.#signature} takes ${least < most ? `${least} to ` : ''}${plural(most, 'argument')}, got ${count}.`;
  }
}
