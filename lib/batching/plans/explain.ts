import { inspect } from 'node:util';
import { listNames, plural } from '../../support/text.js';
import { formatPath, type Step } from '../../values/schema/paths.js';
import { sameTensor } from '../../values/tensor/equal.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import type { Dense } from '../../values/tree/walk.js';
import { argumentChildren, isContainer, isDense, isOnHost, places } from '../../values/tree/walk.js';
import { slotPlaces } from '../merge/infer-split.js';
import type { DissectedRequest, Part, Slot } from '../merge/layout.js';
import type { PlanFault } from '../merge/plan-fault.js';
import { areSoundOffsets } from '../merge/ragged.js';
import { leavesOf, type Split } from '../merge/split.js';
import { PADDED, situationsOf } from './evidence.js';
import type { Plan } from './plan.js';

const MAX_LINES = 24;
const MAX_PLANS = 12;

function describeSlot(request: DissectedRequest, index: number, paths: readonly string[]): string {
  const { slots, valuesOf, closed } = request.layout;
  const { role, axis, padding } = slots[index] as Slot;
  if (role === 'offsets') {
    return `offsets into ${paths[valuesOf.get(index) as number]}, ${closed ? 'with' : 'without'} the final offset, rebased`;
  }
  if (role === 'items') {
    const isTuple = (request.parts[index] as { kind?: string }).kind === 'tuple';
    return isTuple ? 'a tuple of one, widened to one list of items' : 'one list of items';
  }
  const side = padding?.left ? 'left' : 'right';
  return `joined on axis ${axis}${padding ? `, axis ${padding.axis} padded on the ${side} with ${padding.value}` : ''}`;
}

function describeUnmerged(value: Value): string {
  if (isDense(value)) return 'the same in every request, passed once';
  if (typeof value === 'object' && value !== null && 'kind' in value) {
    return `${'name' in value ? value.name : value.kind} in every request`;
  }
  return `${inspect(typeof value === 'bigint' ? Number(value) : value, { maxStringLength: 40 })} in every request`;
}

/** A line for each place in the arguments. */
export function describeArguments(request: DissectedRequest): string[] {
  const paths = slotPlaces(request).map(formatPath);
  const slots = new Map<Value, number>(request.parts.map((part, index) => [part, index]));
  const counters = request.layout.rowCounters.map(formatPath);
  const describe = (value: Value, steps: Step[]): string[] => {
    const slot = slots.get(value);
    if (slot !== undefined) return [`${paths[slot]}: ${describeSlot(request, slot, paths)}`];
    if (counters.includes(formatPath(steps))) return [`${formatPath(steps)}: set to the number of rows`];
    if (!isContainer(value)) return [`${formatPath(steps)}: ${describeUnmerged(value)}`];
    const own = value.kind === 'list' ? [`${formatPath(steps)}: merged position by position`] : [];
    return [...own, ...(argumentChildren(value) ?? []).flatMap(([step, item]) => describe(item, [...steps, step]))];
  };
  return shorten(describe(request.root, []));
}

function describeResult(split: Split): string[] {
  const lines = leavesOf(split).map((leaf) => {
    const path = formatPath(leaf.steps);
    if (leaf.kind === 'constant') return `${path}: a constant, copied to every caller`;
    if (leaf.kind === 'rows') return `${path}: the number of rows, set to each sequence's own`;
    if (leaf.kind === 'counter' || leaf.kind === 'common') return `${path}: the same for every sequence`;
    if (leaf.kind === 'list') return `${path}: a list, split by items`;
    return `${path}: split on axis ${leaf.axis}${leaf.trims.map(({ axis }) => `, trimmed on axis ${axis}`).join('')}`;
  });
  return shorten(lines);
}

function shorten(lines: string[]): string[] {
  return lines.length > MAX_LINES ? [...lines.slice(0, MAX_LINES), `and ${lines.length - MAX_LINES} more`] : lines;
}

export function describeFault(fault: PlanFault): string {
  const rule = fault.hint ? `This might help in options.rules: ${fault.hint}.` : 'No rule is likely to help.';
  const anyway = " The results have agreed so far: verify: 'results' merges on that evidence alone.";
  const rounding = fault.near && !fault.mixes ? ' If floats differ only by rounding, raise options.tolerance.' : '';
  return `${fault}. ${rule}${rounding}${fault.inside ? anyway : ''}`;
}

/** Why batches are smaller than they might be. */
function describeLimits({ paddingFault, rowLimit, rowLimitReason, usable }: Plan): string[] {
  const limits: string[] = [];
  if (usable && paddingFault) limits.push(`Only requests of equal lengths merge: ${describeFault(paddingFault)}`);
  if (usable && rowLimit < Infinity) {
    limits.push(
      `For now, batches are kept to ${plural(rowLimit, 'row')}, since a larger one failed: ${rowLimitReason}`,
    );
  }
  return limits;
}

function describeVerdict(plan: Plan, verify: boolean): string {
  if (plan.fault) return `${plan.abandoned ? 'rejected' : 'set aside for now'}: ${describeFault(plan.fault)}`;
  if (!plan.evidence) return 'not verified yet, so its requests run one by one.';
  if (!verify) return 'in use, trusted without a check because verify is false.';
  const order = plan.ordered ? ' The model reads its dicts in order, so only requests with one key order merge.' : '';
  const inside = plan.guard ? ' No operator mixed requests.' : ' Only results were compared.';
  return `in use, verified: merged answers matched single calls in ${plural(plan.checksPassed, 'check')}.${inside}${order}`;
}

export function describePlans(plans: readonly Plan[], verify: boolean): string[] {
  if (plans.length === 0) {
    return [
      'No plan has been tried: no two requests that could merge have waited together. Requests merge when their ' +
        'structure, dtypes, non-batch sizes and scalars agree and their rows fit in maxBatchSize; a pad or ' +
        "'items' rule lets sizes differ.",
    ];
  }
  const shown = plans.slice(0, MAX_PLANS).flatMap((plan, index) => {
    const lines = [
      ...describeLimits(plan),
      ...plan.description,
      ...(plan.evidence ? describeResult(plan.evidence.split) : []),
    ];
    return [`Plan ${index + 1}, ${describeVerdict(plan, verify)}`, ...lines.map((line) => `  ${line}`)];
  });
  return plans.length > MAX_PLANS ? [...shown, `And ${plural(plans.length - MAX_PLANS, 'more plan')}.`] : shown;
}

/** The rules that the look of these requests suggests. */
export function suggestRules(requests: readonly DissectedRequest[], { mixes, kind }: PlanFault): string | undefined {
  const first = requests[0] as DissectedRequest;
  const { slots, padded } = first.layout;
  const paths = slotPlaces(first).map(formatPath);
  if (situationsOf(requests) >= PADDED && !mixes) {
    const ruled = listNames(padded.map((slot) => paths[slot]));
    return `another pad value for ${ruled}, a padded mask that the model obeys, or no pad rule`;
  }
  const hints = first.parts.flatMap((part: Part, slot) => {
    if (slots[slot]?.role !== 'rows' || !isDense(part) || slots.length === 1) return [];
    const values = slots.findIndex(
      (_, other) =>
        other !== slot &&
        requests.every(({ parts, counts }) => areSoundOffsets(parts[slot] as Tensor, counts[other] as number, false)),
    );
    if (values >= 0) return [`'${paths[slot]}': { offsetsOf: '${paths[values]}' }`];
    const isCommon = isOnHost(part) && requests.every(({ parts }) => sameTensor(parts[slot] as Tensor, part));
    if (slot > 0 && part.shape.length === 3 && part.shape[1] === first.counts[0])
      return [`'${paths[slot]}': { axis: 1 }`];
    return isCommon ? [`'${paths[slot]}': 'shared'`] : [];
  });
  if (hints.length > 0) return hints.slice(0, 3).join(', ');
  const [list] = [...places<Value>(first.root, argumentChildren)].filter(
    ([, value]) => isContainer(value) && value.kind === 'list' && value.items.some(Tensor.isTensor),
  );
  if (list && !first.layout.loose && !mixes)
    return `'${formatPath(list[0])}': 'items', if the model takes items of any size`;
  // Joining on the wrong axis mixes requests too, but then one request has several steps there, and one row on axis 1.
  const couldBeTimeFirst = ({ shape }: Dense) =>
    mixes || kind === 'value' ? shape.length > 2 && shape[0] !== 1 && shape[1] === 1 : shape.length > 1;
  const slot = first.parts.findIndex((part, index) => isDense(part) && couldBeTimeFirst(part) && !slots[index]?.axis);
  return slot < 0 ? undefined : `'${paths[slot]}': { axis: 1 }, if the batch is not on axis 0`;
}
