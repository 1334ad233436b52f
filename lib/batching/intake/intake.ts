import { BoundedMap } from '../../support/bounded.js';
import { TorchError } from '../../support/errors.js';
import { formatShape } from '../../support/text.js';
import { sameTensor } from '../../values/tensor/equal.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { type ItemList, snapshot, type Value } from '../../values/tree/value.js';
import { isContainer, mapResult, someValue, stepAt, stepOfKey } from '../../values/tree/walk.js';
import type { Settings } from '../settings/options.js';
import { axisOf, canHold, NO_RULE, type Rule, type RuleMatcher, Rules, ruleAt } from '../settings/rules.js';
import type { BatchTarget } from '../settings/target.js';
import { findRagged, type Ragged } from './ragged.js';
import { countRows } from './rows.js';
import { copyToSlab } from './slab.js';

const MAX_SHARED_TENSORS = 8;

const identities = new WeakMap<Tensor, number>();
let lastIdentity = 0;

/** An id that two tensors share only if their elements are known to be equal. */
export function identityOf(tensor: Tensor): number {
  if (!identities.has(tensor)) identities.set(tensor, ++lastIdentity);
  return identities.get(tensor) as number;
}

/** Copies a caller's arguments so that they can wait in a queue. With `stack`, adds and removes the batch axis. */
export class Intake {
  readonly rules: Rules;
  readonly #stack: boolean;
  readonly #takesSteps: boolean;
  readonly #names: readonly string[];
  readonly #takesObjects: boolean;
  /** Recent copies of 'shared' tensors. One copy serves all the requests whose tensor has the same elements. */
  readonly #shared = new BoundedMap<Tensor, Tensor>(MAX_SHARED_TENSORS);

  /** Throws for rules that do not fit the method. */
  constructor(target: BatchTarget, { rules, stack }: Settings) {
    const { parameters } = target.signature;
    this.rules = new Rules(target, [...(target.storedRules ?? []), ...rules]);
    this.#stack = stack;
    this.#takesSteps = target.carried !== undefined;
    this.#names = parameters.map(({ name }) => name);
    this.#takesObjects = parameters.some(({ type }) => canHold(type, 'class'));
  }

  /** The arguments as the fields of one tuple, which is how rules name them. */
  rootOf(args: Value[]): ItemList {
    return { kind: 'tuple', items: args, names: this.#names };
  }

  holdsObject(root: ItemList): boolean {
    return this.#takesObjects && someValue(root, (value) => (value as { kind?: string } | null)?.kind === 'object');
  }

  /** Returns a private copy of a request, with the batch axis added under `stack`. Dispose of `held` after the call. */
  admit(root: ItemList, held: Tensor[]): ItemList {
    const ragged = this.#stack ? findRagged(root, this.rules.offsets) : undefined;
    return this.#copy(root, this.rules.matcher, NO_RULE, held, ragged) as ItemList;
  }

  /** `root` must come from `admit`. */
  rowsOf(root: ItemList): number {
    return countRows(root, this.rules.matcher);
  }

  answer(outcome: unknown): unknown {
    const result = this.#takesSteps ? (outcome as unknown[])[0] : outcome;
    this.rules.assertMatchResult(result);
    if (!this.#stack) return outcome;
    const sample = unstack(result, this.rules.resultMatcher, NO_RULE);
    return this.#takesSteps ? (outcome as unknown[]).with(0, sample) : sample;
  }

  #copy(value: Value, matcher: RuleMatcher, inherited: Rule, held: Tensor[], ragged: Ragged | undefined): Value {
    const rule = ruleAt(matcher, inherited);
    if (isContainer(value)) {
      const items = value.items.map((item, index) =>
        this.#copy(item, matcher?.step(stepAt(value, index)), rule, held, ragged),
      );
      if (value.kind !== 'dict') return { kind: value.kind, items, names: value.names, member: value.member };
      return { kind: 'dict', items, keys: value.keys.map((key) => snapshot(key, held)), member: value.member };
    }
    if (!Tensor.isTensor(value)) return value;
    if (rule.carried) return snapshot(value, held);
    const onHost = value.device === 'cpu';
    if (rule.shared && onHost) return this.#share(value);
    const copy = copyToSlab(value) ?? (snapshot(value, held) as Tensor);
    // Nothing can write to a device tensor, so a second handle to it is known to have the same elements.
    if (!onHost) identities.set(copy, identityOf(value));
    const lacksAxis = this.#stack && !rule.shared && !rule.items && !ragged?.has(value);
    return lacksAxis ? stack(copy, rule.axis ?? 0) : copy;
  }

  #share(tensor: Tensor): Tensor {
    const known = this.#shared.find((each) => sameTensor(each, tensor));
    if (known) return known;
    const copy = snapshot(tensor, []) as Tensor;
    this.#shared.set(copy, copy);
    return copy;
  }
}

function stack(sample: Tensor, wanted: number): Value {
  const refuse = (problem: string) =>
    new TorchError('ERR_TORCH_ARGUMENT', `A sample of shape ${formatShape(sample.shape)} ${problem}`);
  const axis = axisOf(wanted, sample.shape.length + 1);
  if (axis === undefined) throw refuse(`cannot be stacked on axis ${wanted}. Change the axis in options.rules.`);
  const { dtype } = sample;
  const shape = sample.shape.toSpliced(axis, 0, 1);
  if (sample.device === 'cpu') return new Tensor(dtype, shape, sample.data);
  if (axis > 0) throw refuse(`on ${sample.device} can be stacked on axis 0 only. Give it its batch axis instead.`);
  return { kind: 'assembly', dtype, shape, fill: 0, parts: [{ tensor: sample, offsets: shape.map(() => 0) }] };
}

function unstack(value: unknown, matcher: RuleMatcher, inherited: Rule): unknown {
  const rule = ruleAt(matcher, inherited);
  if (rule.shared || rule.items || rule.carried) return value;
  if (Tensor.isTensor(value)) {
    const axis = axisOf(rule.axis ?? 0, value.shape.length);
    if (axis === undefined || value.shape[axis] !== 1) return value;
    return new Tensor(value.dtype, value.shape.toSpliced(axis, 1), value.data);
  }
  return mapResult(value, (item, key) => unstack(item, matcher?.step(stepOfKey(key)), rule)) ?? value;
}
