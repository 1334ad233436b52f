import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose } from '../support/index.js';
import { collectWarnings, expectLaw, open, row, times, together } from './support.js';

// BATCHING_LOADS=20 BATCHING_REQUESTS=2000 is the long form.
const LOADS = Number(process.env.BATCHING_LOADS ?? 2);
const REQUESTS = Number(process.env.BATCHING_REQUESTS ?? 320);

function traffic(seed) {
  const draws = fc.sample(fc.noBias(fc.nat(2 ** 20 - 1)), { seed, numRuns: 30_011 });
  let next = 0;
  const uniform = () => draws[next++ % draws.length] / 2 ** 20;
  const between = (low, high) => low + Math.floor(uniform() * (high - low + 1));
  const floats = (count) => times(count, () => uniform() * 4 - 2);
  return { uniform, between, floats, ids: (count) => [tensor([times(count, () => BigInt(between(1, 49)))])] };
}

const flagged = ({ floats }, index) => [tensor([floats(8)]), tensor([index > 100 && index % 9 === 0])];
const text = ({ ids, between }) => ids(between(2, 12));
const PADDED = { rules: { ids: { pad: 0 } } };

/** Sends steady traffic, 16 at a time, and compares every answer with the single call's. */
async function serve([file, name], make, options, seed) {
  const method = await open(file, name);
  const source = traffic(seed);
  const batcher = method.batcher(options);
  for (let sent = 0; sent < REQUESTS; sent += 16) {
    const requests = times(16, (index) => make(source, sent + index));
    const answers = await Promise.all(requests.map((request) => batcher.run(request)));
    expectClose(
      answers,
      requests.map((request) => method.callSync(...request)),
    );
  }
  return { ...batcher.stats(), explained: batcher.explain() };
}

const seeds = times(LOADS, (index) => index + 1);

describe.each(seeds)('load %i', { timeout: 120_000 }, (seed) => {
  test.each([
    ['int8_label', ({ ids }) => ids(6), 'quantized::linear_dynamic'],
    [
      'floored',
      ({ uniform }, index) => row(...times(8, () => (1 + uniform()) * (index % 10 === 9 ? 1e-9 : 1))),
      'aten::amax',
    ],
    ['until_all_end', ({ floats }) => row(...floats(8)), 'aten::all'],
    ['running_peak', ({ floats }) => row(...floats(8)), 'aten::cummax'],
    ['mixes_when_asked', flagged, 'aten::stack'],
  ])('%s runs singly, and the operator is named', async (name, make, operator) => {
    const warnings = collectWarnings();
    const { explained } = await serve(['hidden', name], make, {}, seed);
    expect(explained).toMatch(new RegExp(`rejected: .*${operator} at \\S+:\\d+`));
    expect(warnings).toEqual([expect.stringContaining(operator)]);
    expect(warnings[0]).not.toContain('axis: 1');
  });

  test.each(['checked_label', 'strongest_window'])('%s merges only at equal lengths', async (name) => {
    const warnings = collectWarnings();
    const { explained, modelCalls, requests } = await serve(['hidden', name], text, PADDED, seed);
    expect(warnings).toEqual([expect.stringMatching(/cannot be padded.*once padded/)]);
    expect(explained).toContain('Only requests of equal lengths merge');
    expect(modelCalls).toBeLessThan(requests * 0.8);
  });

  const masked = ({ floats, between }) => {
    const length = between(1, 4);
    return [tensor([times(4, () => floats(8))]), tensor([times(4, (step) => step >= length)])];
  };
  test.each([
    ['a check of all the ids', ['hidden', 'checked_label'], ({ ids }) => ids(6), {}],
    ['a mean that leaves the padding out', ['hidden', 'masked_label'], text, PADDED],
    ['a rare branch that keeps to its row', ['hidden', 'scales_when_asked'], flagged, {}],
    ['a transformer encoder with a padding mask', ['encoder', 'forward'], masked, {}],
    ['a model with a setter', ['adjustable', 'forward'], ({ floats }) => row(...floats(2)), {}],
    ['a quantised model with a float norm', ['quantised_norm', 'forward'], ({ floats }) => row(...floats(8)), {}],
  ])('%s merges', async (_, which, make, options) => {
    const warnings = collectWarnings();
    const { modelCalls, requests, explained } = await serve(which, make, options, seed);
    expect(warnings).toEqual([]);
    expect(modelCalls, explained).toBeLessThan(requests / 4);
  });
});

describe('options', () => {
  const clear = times(4, (index) => row(...times(8, (at) => (at === index ? 9 : 1))));

  test("verify: 'results' merges a model whose rows meet", async () => {
    const warnings = collectWarnings();
    const method = await open('hidden', 'floored');
    const requests = times(4, (index) => row(1, 2, 3 + index));
    expect((await expectLaw(method, requests)).batchSizes).toEqual({ 1: 4 });
    expect(warnings).toEqual([expect.stringContaining("verify: 'results'")]);
    expect((await expectLaw(method, requests, { verify: 'results' })).batchSizes).toEqual({ 4: 1 });
  });

  test.each([
    ['the tail of a peaked softmax may move', 0.1, {}, { 4: 1 }],
    ['a value near the peak may not', 0.8, { tolerance: 1e-7 }, { 1: 4 }],
    ['unless the tolerance says so', 0.8, { tolerance: 1e-2 }, { 4: 1 }],
  ])('%s', async (_, rest, options, sizes) => {
    collectWarnings();
    const requests = times(4, (index) => row(...times(8, (at) => (at === index ? 1 : rest))));
    expect((await together(await open('hidden', 'peaked'), requests, options)).stats.batchSizes).toEqual(sizes);
  });

  test.each([
    [undefined, { 2: 2 }],
    [Infinity, { 4: 1 }],
    [0, { 1: 4 }],
  ])('maxPadding: %s', async (maxPadding, sizes) => {
    const { ids } = traffic(1);
    const stats = await expectLaw(await open('hidden', 'masked_label'), [2, 3, 90, 99].map(ids), {
      ...PADDED,
      maxPadding,
    });
    expect(stats.batchSizes).toEqual(sizes);
  });

  test.each([{ verify: 'inside' }, { tolerance: 0 }, { maxPadding: -1 }])('%j is refused', async (options) => {
    const method = await open('hidden', 'peaked');
    await expect(method.batch(clear, options)).rejects.toThrow(`options.${Object.keys(options)[0]}`);
  });

  test('each caller of a batch chooses its own outputs', async () => {
    const method = await open('adjustable');
    const choices = [['result.scaled'], ['result.mapped'], ['result.*'], undefined, []];
    const batcher = method.batcher({ maxDelayMs: 60_000 });
    const calls = choices.map((outputs, index) => batcher.run(row(index, 1), { outputs, keepOnDevice: true }));
    const missing = expect(batcher.run(row(9, 9), { outputs: ['result.other'] })).rejects.toThrow(
      'there is no result.other',
    );
    await batcher.close();
    await missing;
    for (const [index, outputs] of choices.entries()) {
      expectClose(await calls[index], await method.run(row(index, 1), { outputs }));
    }
    expect(batcher.stats().batchSizes).toEqual({ 6: 1 });
  });
});
