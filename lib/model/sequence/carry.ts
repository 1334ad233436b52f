// A carry is state that a method takes as an argument and returns in its result. This file moves it from one to the
// other.
import { makeResidentSync } from '../../bridge/resident.js';
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { checkerFor } from '../../values/check/checker.js';
import { CheckContext } from '../../values/input/check-context.js';
import { argumentError, Mismatch } from '../../values/input/mismatch.js';
import { readOptions, record, text } from '../../values/input/options.js';
import type { FactsAt } from '../../values/input/tensor-facts.js';
import { covers, formatPath, type Path, PathMatcher, parsePath, type Step } from '../../values/schema/paths.js';
import { declaredTypeAt, resolvePath } from '../../values/schema/type-paths.js';
import type { Type } from '../../values/schema/types.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import { argumentChildren, mapResult, openResult, places, plainOf, rebuild } from '../../values/tree/walk.js';
import type { Invoker } from '../core/invoker.js';

export interface CarryOptions {
  /** The path in each result that holds the next value. Without `from`, `initial` is a constant. */
  from?: Path;
  initial: unknown;
}

/** @internal */
export interface Carry {
  readonly to: readonly Step[];
  readonly from: readonly Step[] | undefined;
  /** Its index among the sequence's carried values. */
  readonly index: number;
}

const refusal = (path: Path, problem: string) =>
  new TorchError('ERR_TORCH_ARGUMENT', `options.carry: ${path} ${problem}`, { path });

function readSteps(path: Path): Step[] {
  const steps = parsePath(path);
  if (steps.includes(null)) throw refusal(path, 'has a wildcard. Name the list or dict that holds them all.');
  return steps as Step[];
}

/** @internal */
export function readCarries(given: unknown, where: string): (Carry & { readonly initial: unknown })[] {
  const carries = Object.entries(record(given, where)).map(([path, options], index) => {
    const place = `${where}[${JSON.stringify(path)}]`;
    const { from, initial } = readOptions(place, record(options, place), { from: text, initial: (value) => value });
    if (initial === undefined) throw argumentError(`${place}.initial`, 'the first value, or null for None', initial);
    const steps = from === undefined ? undefined : readSteps(from);
    if (steps && steps[0] !== 'result')
      throw refusal(from as string, 'is not in the result. Write it as in result[1].');
    return { to: readSteps(path), from: steps, index, initial };
  });
  for (const { to, index } of carries) {
    const outer = carries.find((other) => other.index !== index && covers(other.to, to));
    if (outer) throw refusal(formatPath(to), `is inside ${formatPath(outer.to)}, which is carried already.`);
  }
  return carries;
}

/** @internal Whether the method has the carry's parameter. Throws if it has, but the carry's paths do not fit. */
export function appliesTo({ signature }: Invoker, { to, from }: Carry): boolean {
  if (!signature.parameters.some(({ name }) => name === to[0])) return false;
  for (const steps of from ? [to, from] : [to]) resolvePath(signature, 'options.carry', formatPath(steps));
  return true;
}

/** @internal Checks a carry's initial value, and copies its tensors to the model's device. */
export function upload(invoker: Invoker, to: readonly Step[], initial: unknown): unknown {
  const known = to.reduce((at: FactsAt, step) => at?.step(step), new PathMatcher(invoker.facts));
  const check = checkerFor(declaredTypeAt(invoker.signature, to) as Type);
  let value: Value;
  try {
    value = check(initial, known, new CheckContext(invoker.model, false));
  } catch (thrown) {
    throw Mismatch.at(thrown, ...to).toError();
  }
  const tensors = [...places(value, argumentChildren)].map(([, each]) => each).filter(Tensor.isTensor);
  const resident = makeResidentSync(tensors, invoker.device);
  let next = 0;
  return plainOf(rebuild(value, (each) => (Tensor.isTensor(each) ? resident[next++] : undefined)));
}

/** Returns a copy of the caller's container with `value` at the given path, creating any missing containers. */
function put(
  container: unknown,
  [step, ...rest]: readonly Step[],
  value: unknown,
  replaces: boolean,
  path: () => Path,
): unknown {
  if (step === undefined) {
    if (replaces || container === undefined || container === null) return value;
    throw new TorchError('ERR_TORCH_ARGUMENT', `${path()}: this sequence carries it, so leave it out.`, {
      path: path(),
    });
  }
  const inner = (item: unknown) => put(item, rest, value, replaces, path);
  const outer = container ?? (typeof step === 'number' ? [] : {});
  if (Array.isArray(outer)) return Object.assign(outer.slice(), { [step]: inner(outer[step as number]) });
  if (isPlainObject(outer)) return { ...outer, [step]: inner(Object.hasOwn(outer, step) ? outer[step] : undefined) };
  // The checker will say what is wrong with anything else.
  if (!(outer instanceof Map)) return outer;
  const key = [...outer.keys()].find((each) => String(each) === String(step)) ?? step;
  return new Map(outer).set(key, inner(outer.get(key)));
}

/** The value at a path in a result, or undefined if there is none. */
function pick(value: unknown, [step, ...rest]: readonly Step[]): unknown {
  if (step === undefined) return value;
  const entry = openResult(value)?.entries.find(([key]) => String(key) === String(step));
  return entry && pick(entry[1], rest);
}

function withNullAt(value: unknown, [step, ...rest]: readonly Step[]): unknown {
  if (step === undefined) return null;
  return mapResult(value, (item, key) => (String(key) === String(step) ? withNullAt(item, rest) : item)) ?? value;
}

/** @internal The carries of one method. */
export class Carrier {
  readonly carries: readonly Carry[];
  /** The `from` paths, as the addon's `resident` option takes them. */
  readonly residentPaths: string[][];
  readonly #names: readonly string[];
  /** The positions of the parameters that are carried whole. */
  readonly #positions: readonly number[];

  constructor(invoker: Invoker, all: readonly Carry[]) {
    this.carries = all.filter((carry) => appliesTo(invoker, carry));
    this.residentPaths = this.carries.flatMap(({ from }) => (from ? [from.slice(1).map(String)] : []));
    this.#names = invoker.signature.parameters.map(({ name }) => name);
    const isWhole = (name: string) => this.carries.some(({ to }) => to.length === 1 && to[0] === name);
    this.#positions = [...this.#names.keys()].filter((position) => isWhole(this.#names[position] as string));
  }

  /** Returns the request with the carried values inserted. With `replaces`, they overwrite values inserted earlier. */
  complete(request: unknown, values: readonly unknown[], replaces: boolean): unknown {
    if (this.carries.length === 0 || typeof request !== 'object' || request === null) return request;
    let whole: unknown = Array.isArray(request) && !replaces ? this.#withGaps(request) : request;
    for (const { to, index } of this.carries) {
      const steps = Array.isArray(whole) ? to.with(0, this.#names.indexOf(to[0] as string)) : to;
      whole = put(whole, steps, values[index], replaces, () => formatPath(to));
    }
    return whole;
  }

  /** Separates the next carried values from the rest of a result. Throws if one of them is missing. */
  advance(result: unknown, values: readonly unknown[]): { result: unknown; values: unknown[] } {
    const next = values.slice();
    let rest = result;
    for (const { from, index } of this.carries) {
      if (!from) continue;
      next[index] = pick(result, from.slice(1));
      if (next[index] === undefined) throw refusal(formatPath(from), 'is not in the result.');
      rest = withNullAt(rest, from.slice(1));
    }
    return { result: rest, values: next };
  }

  /** Positional arguments skip carried parameters, so this inserts the gaps, unless there are too many arguments. */
  #withGaps(args: readonly unknown[]): readonly unknown[] {
    if (args.length > this.#names.length - this.#positions.length) return args;
    const spread = args.slice();
    for (const position of this.#positions) if (position < spread.length) spread.splice(position, 0, undefined);
    return spread;
  }
}
