import { getOrInsert, sameItems } from '../../support/objects.js';
import { formatShape } from '../../support/text.js';
import { describeValue } from '../../values/input/mismatch.js';
import { covers, type Step } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import { typesAt } from '../../values/schema/type-paths.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { ScriptObject } from '../../values/tree/script-object.js';
import { argumentChildren, openResult, places, stepOfKey } from '../../values/tree/walk.js';
import { axisOf, NO_RULE, type Rule, type RuleMatcher, type Rules, ruleAt } from '../settings/rules.js';
import { JoinFault } from './fault.js';
import { type FlatRequest, lengthIn, sumOf } from './layout.js';
import type { Merged } from './merge.js';
import { copyLeaf, leavesOf, type Measure, type Split, shareOf, type TensorSplit } from './split.js';

type Shape = readonly number[];

/** The path of each of a request's slots. */
export function slotPaths({ root, parts }: FlatRequest): Step[][] {
  const found = new Map([...places(root, argumentChildren)].map(([steps, value]) => [value, steps]));
  return parts.map((part) => found.get(part) as Step[]);
}

/**
 * Infers how to split a merged result, by comparing it with each request's own result in `singles`: whatever grew is
 * split. Without `singles` it guesses, from the sizes that equal the batch size. Throws a JoinFault if nothing fits.
 */
export function inferSplit(
  signature: Signature,
  rules: Rules,
  merged: Merged,
  result: unknown,
  singles: readonly unknown[] | undefined,
): Split {
  const split = new Inference(signature, merged).visit(result, singles, ['result'], rules.resultMatcher, NO_RULE);
  const leaves = leavesOf(split);
  if (leaves.some((leaf) => 'measures' in leaf)) return split;
  throw new JoinFault(leaves[0]?.steps ?? split.steps, 'does not grow with the batch, so it cannot be split');
}

class Inference {
  // Each part of the result is compared with every input. The outcome is cached by size, because a model with a
  // thousand inputs and outputs would otherwise keep a million outcomes.
  readonly #knownMeasures = new Map<string, readonly Measure[]>();
  readonly #knownFollows = new Map<number, readonly number[]>();

  constructor(
    readonly signature: Signature,
    readonly merged: Merged,
  ) {}

  visit(value: unknown, singles: readonly unknown[] | undefined, steps: Step[], at: RuleMatcher, above: Rule): Split {
    const rule = ruleAt(at, above);
    const unlike = (single: unknown) =>
      new JoinFault(steps, `is ${describeValue(value)} in a batch and ${describeValue(single)} alone`);
    if (ScriptObject.originOf(value)) throw new JoinFault(steps, 'is a class instance, which cannot be split');
    if (Tensor.isTensor(value) && !rule.shared) {
      const odd = singles?.findIndex((single) => !Tensor.isTensor(single)) ?? -1;
      if (odd >= 0) throw unlike(singles?.[odd]);
      const shapes = (singles as Tensor[] | undefined)?.map(({ shape }) => shape);
      const split = this.#tensor(value, shapes, steps, rule);
      if (split) return split;
    }
    const opened = openResult(value);
    if (!opened) return { kind: 'constant', steps, value: copyLeaf(value) };

    const { holder, entries } = opened;
    const alone = singles?.map((single) => {
      const each = openResult(single);
      if (each?.holder !== holder) throw unlike(single);
      return new Map(each.entries);
    });
    const lengths = alone?.map(({ size }) => size);
    const grew = lengths ? lengths.some((length) => length !== entries.length) : this.#mayGrow(steps, rule);
    const measures = holder === 'array' && grew && !rule.shared ? this.#measures(entries.length, lengths) : [];
    if (measures.length > 0) return { kind: 'list', steps, measures };
    const odd = alone?.findIndex((each) => each.size !== entries.length || entries.some(([key]) => !each.has(key)));
    if (odd !== undefined && odd >= 0) throw unlike(singles?.[odd]);
    const children = entries.map(([key, item]) => {
      const step = stepOfKey(key);
      const items = alone?.map((each) => each.get(key));
      return this.visit(item, items, [...steps, step], at?.step(step), rule);
    });
    return { kind: holder, steps, keys: entries.map(([key]) => key), children };
  }

  /**
   * Whether a list in the result may grow with the batch. A list of tensors that is as long as the batch is probably a
   * coincidence, such as a list of layers, unless the method takes a list of items.
   */
  #mayGrow(steps: Step[], rule: Rule): boolean {
    const takesItems = this.merged.layout.slots.some(({ role }) => role === 'items');
    return typesAt(this.signature, steps).some(
      (type) => type.kind === 'list' && (rule.items || takesItems || type.element.kind !== 'tensor'),
    );
  }

  #measures(
    total: number,
    shares: readonly number[] | undefined,
    anyFactor = shares !== undefined,
  ): readonly Measure[] {
    const { layout, requests } = this.merged;
    const fitsShares = (measure: Measure) =>
      !shares || requests.every((request, index) => shareOf(request, measure) === shares[index]);
    return getOrInsert(this.#knownMeasures, JSON.stringify([total, shares, anyFactor]), () =>
      layout.measurable
        .map((slot) => ({ slot, factor: total / sumOf(requests, ({ counts }) => counts[slot] as number) }))
        .filter(({ factor }) => (anyFactor ? Number.isInteger(factor) && factor > 0 : factor === 1))
        .filter(fitsShares),
    );
  }

  /** The indices of the merged arguments' sizes that equal this one. */
  #follows(seen: number): readonly number[] {
    const { sizes } = this.merged;
    return getOrInsert(this.#knownFollows, seen, () => [...sizes.keys()].filter((index) => sizes[index] === seen));
  }

  /** Undefined for a tensor that did not grow. */
  #tensor(whole: Tensor, shapes: Shape[] | undefined, steps: Step[], rule: Rule): TensorSplit | undefined {
    const { shape } = whole;
    if (shapes?.every((each) => sameItems(each, shape))) return undefined;
    const axes = [...shape.keys()].filter(
      (axis) => rule.axis === undefined || axis === axisOf(rule.axis, shape.length),
    );
    for (const axis of axes) {
      const split = this.#along(axis, whole, shapes, steps, rule);
      if (split) return split;
    }
    if (!shapes) return undefined;
    const seen = `is ${formatShape(shape)} in a batch and ${shapes.map(formatShape).join(' and ')} alone`;
    const mayNeedTrim = this.merged.layout.padded.length > 0 && !rule.trimTo;
    throw new JoinFault(steps, `${seen}, so it cannot be split${mayNeedTrim ? ' without a trimTo rule' : ''}`);
  }

  #along(axis: number, whole: Tensor, alone: Shape[] | undefined, steps: Step[], rule: Rule): TensorSplit | undefined {
    const { dtype, shape } = whole;
    const squeezes = alone?.some((each) => each.length < shape.length) ?? false;
    const shapes = alone?.map((each) => (each.length < shape.length ? each.toSpliced(axis, 0, 1) : each));
    if (shapes?.some((each) => each.length !== shape.length)) return undefined;
    const shares = shapes?.map((each) => each[axis] as number);
    const measures = this.#measures(shape[axis] as number, shares, shares !== undefined || rule.axis !== undefined);
    if (measures.length === 0) return undefined;

    const { layout, requests } = this.merged;
    const slot = this.#trimSlot(rule);
    const named = slot === undefined ? undefined : (rule.padAxis ?? layout.slots[slot]?.padding?.axis);
    const trims: { axis: number; slot: number }[] = [];
    for (const [other, size] of shape.entries()) {
      const differs = shapes
        ? shapes.some((each) => each[other] !== size)
        : other === axisOf(named ?? NaN, shape.length);
      if (other === axis || !differs) continue;
      if (slot === undefined) return undefined;
      if (shapes?.some((each, index) => each[other] !== lengthIn(requests[index] as FlatRequest, slot)))
        return undefined;
      trims.push({ axis: other, slot });
    }
    const sizes = shape.map((seen, other) => {
      if (other === axis || !shapes || layout.anyItemSize) return null;
      return { seen, follows: this.#follows(seen) };
    });
    return { kind: 'tensor', steps, dtype, axis, measures, squeezes, trims, sizes };
  }

  #trimSlot({ trimTo }: Rule): number | undefined {
    if (!trimTo) return undefined;
    const where = slotPaths(this.merged.requests[0] as FlatRequest);
    return this.merged.layout.padded.find((slot) => covers(trimTo, where[slot] as Step[]));
  }
}
