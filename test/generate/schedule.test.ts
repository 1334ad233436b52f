import fc from 'fast-check';
import { expect, test } from 'vitest';
import { schedule } from '../../dist/generate/schedule.js';

const demand = fc
  .record({ columns: fc.integer({ min: 1, max: 300 }), read: fc.nat(300), spare: fc.nat(60), fixedBytes: fc.nat(500) })
  .map(({ columns, read, spare, fixedBytes }) => {
    const unread = Math.max(columns - read, 1);
    const capacity = unread === columns ? 0 : columns - unread + spare;
    return { unread, isPrefill: unread > 1, columns, capacity, maxColumns: 400, bytesPerColumn: 10, fixedBytes };
  });

test('a step stays within both budgets, serves every decode that fits, and lets the oldest move on', () => {
  const budgets = fc.record({ tokens: fc.integer({ min: 1, max: 200 }), bytes: fc.integer({ min: 1, max: 20_000 }) });
  const property = fc.property(fc.array(demand, { maxLength: 12 }), budgets, (demands, budget) => {
    const decided = schedule(Object.freeze(demands), budget).map((each, index) => ({ ...demands[index], ...each }));
    const running = decided.filter(({ action }) => action === 'run');
    const sum = (list, pick) => list.reduce((total, each) => total + pick(each), 0);
    const prefills = running.filter(({ isPrefill }) => isPrefill);
    expect(sum(running, (each) => each.fixedBytes + 10 * each.capacity)).toBeLessThanOrEqual(budget.bytes);
    expect(sum(prefills, ({ count }) => count)).toBe(
      Math.min(
        sum(prefills, ({ unread }) => unread),
        budget.tokens,
      ),
    );
    for (const { capacity, columns, count, unread, isPrefill } of running) {
      expect(capacity).toBeGreaterThanOrEqual(columns);
      expect(isPrefill ? count <= unread : count === 1).toBe(true);
    }
    const fitting = decided.filter(({ columns, fixedBytes }) => fixedBytes + 10 * columns <= budget.bytes);
    expect(decided.filter(({ action }) => action !== 'refuse')).toEqual(fitting);
    expect(fitting.slice(0, running.length)).toEqual(running);
    if (fitting.length > 0) expect(fitting[0].count).toBeGreaterThan(0);
  });
  fc.assert(property, { seed: 20, numRuns: 2000 });
});
