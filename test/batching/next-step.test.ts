import { expect, onTestFinished, test, vi } from 'vitest';
import { Batcher } from '../../dist/batching/batcher.js';
import { nextStep } from '../../dist/batching/schedule/next-step.js';
import { doubled, fakeTarget, row, times } from './support.js';

const fresh = {
  ...{ requests: 2, writesState: false, planFits: true, verify: true, covered: false },
  ...{ checking: false, checked: false, dueForCheck: false, affordsCheck: true },
};

test.each([
  ['check', {}],
  ['alone', { requests: 1 }],
  ['alone', { writesState: true, covered: true }],
  ['alone', { writesState: true, verify: false }],
  ['regroup', { planFits: false, covered: true }],
  ['regroup', { planFits: false, verify: false }],
  ['merge', { verify: false }],
  ['wait', { checking: true }],
  ['alone', { checked: true }],
  ['alone', { affordsCheck: false }],
  ['merge', { covered: true }],
  ['check', { covered: true, dueForCheck: true, affordsCheck: false }],
  ['merge', { covered: true, dueForCheck: true, checking: true }],
  ['merge', { covered: true, dueForCheck: true, checked: true }],
])('the next step is %s, given %j', (step, changes) => expect(nextStep({ ...fresh, ...changes })).toBe(step));

test('a bug in splitting is reported once, and every call still gets its answer', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const breaksWhenMerged = (x) => ({
    get y() {
      if (x.shape[0] > 1) throw new TypeError('not a function');
      return doubled(x);
    },
  });
  const returns = { kind: 'dict', key: { kind: 'str' }, value: { kind: 'tensor' } };
  const batcher = new Batcher(fakeTarget(breaksWhenMerged, { returns }), {});
  for (let round = 0; round < 3; round++) {
    const results = await Promise.all(times(5, (n) => batcher.run(row(n))));
    expect(results.map(({ y }) => y.item())).toEqual([0, 2, 4, 6, 8]);
  }
  const reported = expect.stringMatching(/unexpected error.*TypeError: not a function/);
  expect(warn.mock.calls).toEqual([[reported, expect.objectContaining({ code: 'TORCH_NOT_BATCHABLE' })]]);
  expect(batcher.explain()).toEqual(reported);
});
