// Steady traffic through models that mix their rows in ways that most results do not show.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { collectWarnings, expectSameAsAlone, open, row, sharedRuns, times } from './support.js';

function traffic(seed) {
  const draws = fc.sample(fc.noBias(fc.nat(2 ** 20 - 1)), { seed, numRuns: 30_011 });
  let next = 0;
  const uniform = () => draws[next++ % draws.length] / 2 ** 20;
  const between = (low, high) => low + Math.floor(uniform() * (high - low + 1));
  const floats = (count) => times(count, () => uniform() * 4 - 2);
  return { uniform, between, floats, ids: (count) => [tensor([times(count, () => BigInt(between(1, 49)))])] };
}

const flagged = ({ floats }, index) => [tensor([floats(8)]), tensor([index % 9 === 8])];
const text = ({ ids, between }, index) => (index % 11 === 10 ? [tensor([[1n, 50n]])] : ids(between(1, 12)));
const vector = ({ floats }, index) => row(...floats(7), index % 13 === 12 ? Number.NaN : 1);
const faint = ({ uniform }, index) => row(...times(8, () => (1 + uniform()) * (index % 10 === 9 ? 1e-9 : 1)));
const masked = ({ floats, between }) => {
  const length = between(1, 4);
  return [tensor([times(4, () => floats(8))]), tensor([times(4, (step) => step >= length)])];
};

test.each([
  ['hidden', 'int8_label', text],
  ['hidden', 'checked_label', text],
  ['hidden', 'masked_label', text],
  ['hidden', 'strongest_window', text],
  ['hidden', 'floored', faint],
  ['hidden', 'until_all_end', vector],
  ['hidden', 'running_peak', vector],
  ['hidden', 'peaked', vector],
  ['hidden', 'mixes_when_asked', flagged],
  ['hidden', 'scales_when_asked', flagged],
  ['encoder', 'forward', masked],
  ['adjustable', 'forward', ({ floats }) => row(...floats(2))],
  ['quantised_norm', 'forward', ({ floats }) => row(...floats(8))],
])('%s.%s gives each caller its own answer, from groups with no checks', async (file, name, make) => {
  const warnings = collectWarnings();
  const method = await open(file, name);
  const source = traffic(1);
  const requests = times(160, (index) => make(source, index));
  const { batchSizes, checkCalls, explained } = await expectSameAsAlone(method, requests, { maxBatchSize: 16 });
  expect({ batchSizes, checkCalls, warnings }).toEqual({ batchSizes: { 16: 10 }, checkCalls: 0, warnings: [] });
  expect(sharedRuns(explained)[0] + sharedRuns(explained, 'Other operators')[0], explained).toBeGreaterThan(0);
});
