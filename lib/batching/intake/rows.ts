import type { Value } from '../../values/tree/value.js';
import { isContainer, isDense, stepAt } from '../../values/tree/walk.js';
import { NO_RULE, type Rule, type RuleMatcher, ruleAt } from '../settings/rules.js';

/** The smallest number of rows that `value` could have, or Infinity if it does not show one. */
function leastRows(value: Value, matcher: RuleMatcher, inherited: Rule): number {
  const rule = ruleAt(matcher, inherited);
  if (rule.shared || rule.carried) return Infinity;
  if (isDense(value)) {
    const { shape } = value;
    if (rule.axis !== undefined) return shape.at(rule.axis) ?? Infinity;
    // A vector may be one sample as well as many, and a recurrent model may have its batch on axis 1.
    return shape.length < 2 ? Infinity : shape.length === 3 && shape[1] === 1 ? 1 : (shape[0] as number);
  }
  if (!isContainer(value)) return Infinity;
  const { items } = value;
  const holdsItems = value.kind === 'list' && typeof items[0] !== 'number' && typeof items[0] !== 'bigint';
  if (rule.items) return items.length;
  let least = holdsItems && items.length > 0 ? items.length : Infinity;
  for (let index = 0; index < items.length && least > 1; index++) {
    least = Math.min(least, leastRows(items[index] as Value, matcher?.step(stepAt(value, index)), rule));
  }
  return least;
}

/**
 * The rows that a request counts for against `maxBatchSize`. A signature does not say which argument holds the rows, so
 * this is the smallest plausible count. Too low a count is harmless, because a group's memory has its own bound.
 */
export function countRows(root: Value, matcher: RuleMatcher): number {
  const rows = leastRows(root, matcher, NO_RULE);
  return rows === Infinity ? 1 : Math.max(rows, 1);
}
