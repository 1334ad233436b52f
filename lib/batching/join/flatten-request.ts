import { sameItems } from '../../support/objects.js';
import { bytesOf } from '../../values/tensor/equal.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import {
  type Container,
  type Dense,
  isContainer,
  isDense,
  isOnHost,
  sourceOf,
  stepAt,
} from '../../values/tree/walk.js';
import { identityOf } from '../intake/intake.js';
import { formatScalar, keySetOf } from '../intake/key-sets.js';
import { areValidOffsets, type Ragged } from '../intake/ragged.js';
import { axisOf, NO_RULE, type Rule, type RuleMatcher, ruleAt } from '../settings/rules.js';
import type { Interpretation } from './interpretations.js';
import type { FlatRequest, Layout, Part, Slot } from './layout.js';

type Token = string | number;

const ROWS: Slot = { role: 'rows', axis: 0, padding: undefined };
const OFFSETS: Slot = { ...ROWS, role: 'offsets' };
const ITEMS: Slot = { ...ROWS, role: 'items' };

/** One pass over a request's arguments. */
class RequestWalk {
  readonly family: Token[] = [];
  readonly sizes: Token[] = [];
  readonly slots: Slot[] = [];
  readonly parts: Part[] = [];
  readonly counts: number[] = [];
  itemSizes = '';
  anyItemSize = false;
  mergeable = true;

  constructor(
    readonly ragged: Ragged | undefined,
    readonly includesLastOffset: boolean,
  ) {}

  visit(value: Value, matcher: RuleMatcher, lists: Interpretation['itemLists'], inherited: Rule): void {
    const rule = ruleAt(matcher, inherited);
    if (isDense(value)) {
      this.#tensor(value, rule);
    } else if (isContainer(value)) {
      const reading = lists?.values[0];
      const holdsItems = value.kind === 'list' ? rule.items || reading !== undefined : reading === 'widened';
      if (holdsItems && !rule.shared) this.#items(value as ItemList, rule.items === true);
      else this.#container(value, matcher, lists, rule);
    } else if (typeof value !== 'object' || value === null || value instanceof Uint8Array) {
      this.family.push(formatScalar(value));
    } else if (value.kind === 'complex') {
      this.family.push('complex', formatScalar(value.re), formatScalar(value.im));
    } else {
      this.family.push(JSON.stringify(value));
    }
  }

  #container(value: Container, matcher: RuleMatcher, lists: Interpretation['itemLists'], rule: Rule): void {
    const keys = value.kind === 'dict' ? keySetOf(value.keys) : undefined;
    if (value.kind === 'dict' && !keys) this.mergeable = false;
    this.family.push(keys?.name ?? value.kind, value.items.length, value.member ?? 0);
    for (let index = 0; index < value.items.length; index++) {
      const step = matcher || lists ? stepAt(value, index) : 0;
      this.visit(value.items[index] as Value, matcher?.step(step), lists?.step(step), rule);
    }
  }

  #tensor(tensor: Dense, rule: Rule): void {
    const { shape } = tensor;
    const source = sourceOf(tensor);
    const partner = this.ragged?.get(tensor);
    this.family.push(tensor.dtype, source.device, shape.length);
    if (rule.shared || shape.length === 0) {
      if (partner !== undefined) this.mergeable = false;
      // A 0-d tensor has no batch axis and is often a setting. Like a number, it must be equal across the batch.
      if (shape.length > 0) this.sizes.push(identityOf(source));
      else this.family.push(isOnHost(tensor) ? bytesOf(tensor).toString('hex') : `#${identityOf(source)}`);
      return;
    }
    if (partner) {
      this.mergeable &&= areValidOffsets(tensor, partner.shape[0] ?? 0, this.includesLastOffset);
      this.family.push(this.includesLastOffset ? 'with last offset' : 'without last offset');
      this.#add(OFFSETS, tensor, (shape[0] as number) - Number(this.includesLastOffset));
      return;
    }
    const slot = rule === NO_RULE && partner === undefined ? ROWS : slotFor(rule, shape.length, partner === null);
    if (!slot) {
      this.mergeable = false;
      return;
    }
    for (let axis = 0; axis < shape.length; axis++) {
      if (axis === slot.axis) continue;
      // What the model does with an empty tensor says nothing about a nonempty one, so they are different families.
      if (shape[axis] === 0) this.family.push('empty', axis);
      if (axis !== slot.padding?.axis) this.sizes.push(shape[axis] as number);
    }
    this.#add(slot, tensor, shape[slot.axis] as number);
  }

  #items(list: ItemList, anySize: boolean): void {
    const describeItems = (sized: boolean) =>
      [...new Set(list.items.map((item) => describeItem(item, sized)))].sort().join('|');
    this.family.push('items', list.kind, list.member ?? 0, describeItems(false));
    this.anyItemSize ||= anySize;
    if (anySize) this.itemSizes += `${describeItems(true)};`;
    else this.sizes.push(describeItems(true));
    this.#add(ITEMS, list, list.items.length);
  }

  #add(slot: Slot, part: Part, count: number): void {
    // A request without rows may throw or change rank when it runs alone. Such a call is cheap, so it is never joined.
    if (count === 0 && slot.role !== 'values') this.mergeable = false;
    this.slots.push(slot);
    this.parts.push(part);
    this.counts.push(count);
  }
}

function slotFor(rule: Rule, rank: number, isValues: boolean): Slot | undefined {
  const axis = axisOf(rule.axis ?? 0, rank);
  if (axis === undefined || (isValues && axis !== 0)) return undefined;
  const padAxis = axisOf(rule.padAxis ?? 1, rank);
  const padding =
    rule.pad === undefined || padAxis === undefined || padAxis === axis
      ? undefined
      : { axis: padAxis, value: rule.pad, left: rule.padSide === 'left' };
  return { role: isValues ? 'values' : 'rows', axis, padding };
}

/** Describes an item of a list by its structure, dtypes and sizes, leaving out its elements. */
function describeItem(item: Value, sized: boolean): string {
  if (isDense(item)) {
    const size = sized ? item.shape : `${item.shape.length}${item.shape.includes(0) ? ' empty' : ''}`;
    return `${item.dtype} ${sourceOf(item).device} ${size}`;
  }
  if (!isContainer(item)) return item === null ? 'None' : typeof item;
  const inner = item.items.map((each) => describeItem(each, sized));
  if (item.kind === 'tuple') return `(${inner.join(';')})`;
  if (item.kind !== 'dict') return `[${sized ? inner.length : ''}:${[...new Set(inner)].sort().join(';')}]`;
  return `${keySetOf(item.keys)?.name}(${inner.join(';')})`;
}

/** Flattens requests into a list of slots, under one interpretation of the signature. */
export class RequestFlattener {
  readonly interpretation: Interpretation;
  readonly #rules: RuleMatcher;
  /** Most requests have the same layout as the previous one, and reusing it saves building and hashing its keys. */
  #last: { family: Token[]; sizes: Token[]; layout: Layout } | undefined;

  constructor(interpretation: Interpretation, rules: RuleMatcher) {
    this.interpretation = interpretation;
    this.#rules = rules;
  }

  /** Undefined where the request cannot be merged this way. */
  flattenRequest(root: ItemList, ragged: Ragged | undefined): FlatRequest | undefined {
    const walk = new RequestWalk(ragged, this.interpretation.includesLastOffset);
    walk.visit(root, this.#rules, this.interpretation.itemLists, NO_RULE);
    const { family, sizes, slots, parts, counts, itemSizes } = walk;
    let rows = 0;
    for (let index = 0; index < slots.length; index++) {
      if (slots[index]?.role !== 'values') rows = Math.max(rows, counts[index] as number);
    }
    for (let index = 0; index < slots.length; index++) {
      // A model may broadcast one row against many, so which counts are equal is part of the structure.
      if (slots[index]?.role !== 'values') family.push(leaderOf(walk, index));
    }
    if (!walk.mergeable || rows === 0) return undefined;
    if (!this.#last || !sameItems(this.#last.family, family) || !sameItems(this.#last.sizes, sizes)) {
      this.#last = { family, sizes, layout: this.#layoutOf(walk) };
    }
    return { layout: this.#last.layout, root, parts, counts, rows, itemSizes };
  }

  #layoutOf(walk: RequestWalk): Layout {
    const { slots, parts, ragged, includesLastOffset, anyItemSize } = walk;
    const where = (fits: (slot: Slot, index: number) => unknown) =>
      [...slots.keys()].filter((index) => fits(slots[index] as Slot, index));
    const valuesSlot = (index: number) => parts.indexOf(ragged?.get(parts[index] as Part) as Part);
    const family = walk.family.join();
    return {
      family,
      key: `${family}/${walk.sizes.join()}`,
      slots,
      valuesOf: new Map(where(({ role }) => role === 'offsets').map((index) => [index, valuesSlot(index)])),
      measurable: [
        ...where(({ role }, index) => role !== 'values' && leaderOf(walk, index) === index),
        ...where(({ role }) => role === 'values'),
      ],
      padded: where(({ padding }) => padding),
      includesLastOffset,
      anyItemSize,
      widened: this.interpretation.widened,
    };
  }
}

/**
 * The first slot that has as many rows as slot `index`. Slots of ragged values are skipped: their counts are arbitrary.
 */
function leaderOf({ slots, counts }: RequestWalk, index: number): number {
  let leader = 0;
  while (counts[leader] !== counts[index] || slots[leader]?.role === 'values') leader++;
  return leader;
}
