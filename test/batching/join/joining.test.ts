// Joining, which the caller asks for with `verify` or an 'items' rule.
import { describe, expect, test } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { expectClose, readAnswers } from '../../helpers/index.js';
import * as support from '../support.js';

const { collectWarnings, open, row, times } = support;
const JOIN = { verify: 'results' };
const together = (method, requests, options = {}) => support.together(method, requests, { ...JOIN, ...options });
const expectSameAsAlone = (method, requests, options = {}) =>
  support.expectSameAsAlone(method, requests, { ...JOIN, ...options });

const answers = readAnswers('batching/signatures');
const requestsOf = (name) => answers[name].map(({ args }) => args);
const resultsOf = (name) => answers[name].map(({ result }) => result);

const RULES = {
  bags: { offsets: { offsetsOf: 'ids' } },
  step: { 'hidden[*]': { axis: 1 } },
  lookup: { table: 'shared' },
  tokens: { 'text.*': { pad: 0 }, 'result.tokens': { trimTo: 'text.ids' } },
};

test.each(Object.keys(answers))("%s gives PyTorch's answers from one model call", async (name) => {
  const warnings = collectWarnings();
  const method = await open('signatures', name);
  const { results, stats } = await together(method, requestsOf(name), { rules: RULES[name] });
  expectClose(results, resultsOf(name));
  expect(warnings).toEqual([]);
  expect(stats.modelCalls).toBe(1);
  expect(stats.checkCalls).toBeGreaterThan(0);

  const again = await together(method, requestsOf(name), { rules: RULES[name] });
  expect(again.stats).toMatchObject({ modelCalls: 1, checkCalls: 0 });
  expectClose(await method.batch(requestsOf(name), { ...JOIN, rules: RULES[name] }), resultsOf(name));
});

test.each([
  ['bags', 'throws on a joined call', undefined],
  ['tokens', 'without a trimTo rule', { 'text.*': { pad: 0 } }],
])('%s without its rule is still right, and a warning says why it is not joined', async (name, reason, rules) => {
  const warnings = collectWarnings();
  const method = await open('signatures', name);
  await expectSameAsAlone(method, requestsOf(name), { rules });
  expect(warnings).toEqual([expect.stringContaining(reason)]);
});

test.each(['forward', 'nested', 'images', 'texts', 'tokens', 'detect'])(
  'verify: false merges %s with no check',
  async (name) => {
    const method = await open('signatures', name);
    const { results, stats } = await together(method, requestsOf(name), { verify: false, rules: RULES[name] });
    expectClose(results, resultsOf(name));
    expect(stats).toMatchObject({ modelCalls: 1, checkCalls: 0 });
  },
);

test('verify: false does not guess between as many bags as values', async () => {
  const method = await open('signatures', 'ragged');
  for (let round = 0; round < 8; round++) {
    expectClose(await method.batch(requestsOf('ragged'), { verify: false }), resultsOf('ragged'));
  }
  expect((await expectSameAsAlone(method, requestsOf('ragged').slice(0, 2), { verify: false })).modelCalls).toBe(1);
});

test('a result that followed both bags and values is checked again when they differ', async () => {
  const method = await open('signatures', 'ragged');
  const [single, uneven, , double] = requestsOf('ragged');
  await expectSameAsAlone(method, [single, double]);
  const other = [{ tags__values: tensor([7n]), tags__offsets: tensor([0n, 1n, 1n]) }];
  await expectSameAsAlone(method, [uneven, other]);
  expect(await expectSameAsAlone(method, [uneven, other])).toMatchObject({ modelCalls: 1, checkCalls: 3 });
});

test('different scalars and dtypes are joined separately', async () => {
  const kinds = [(i) => row(i, 1), (i) => ({ x: [[i, 1]], scale: 2 }), (i) => [tensor([[i, 1]], undefined, 'float64')]];
  const requests = times(9, (i) => kinds[i % 3](i));
  expect((await expectSameAsAlone(await open('signatures', 'options'), requests)).batchSizes).toEqual({ 3: 3 });
});

test('offsets that reach outside their own values never merge', async () => {
  const requests = [...requestsOf('bags'), [tensor([1n]), tensor([0n, 3n])]];
  const { outcomes, results } = await together(await open('signatures', 'bags'), requests, { rules: RULES.bags });
  expectClose(results.slice(0, 3), resultsOf('bags'));
  expect(outcomes[3].reason.code).toBe('ERR_TORCH_EXECUTION');
});

test('a plan that was verified on several rows is checked again for one', async () => {
  const method = await open('signatures', 'squeezed');
  const rows = (count) => [tensor(times(count, (i) => [i, 1, count]))];
  await expectSameAsAlone(method, [rows(2), rows(3)]);
  expect((await expectSameAsAlone(method, [rows(1), rows(3)])).modelCalls).toBe(1);
});

test('each caller owns its result and its copy of a constant', async () => {
  const results = await (await open('signatures', 'labelled')).batch(requestsOf('labelled'), JOIN);
  for (const [flat] of results) expect(flat.data.buffer.byteLength).toBe(flat.data.byteLength);
  results[0][1].data.fill(0);
  results[0][2].pop();
  expectClose(results.slice(1), resultsOf('labelled').slice(1));
});

describe('padding', () => {
  const text = (length) => [{ ids: tensor([times(length, (i) => BigInt(i % 10))]), mask: [times(length, () => 1)] }];

  test('on the left is trimmed on the left', async () => {
    const rules = { ...RULES.tokens, 'text.*': { pad: 0, padSide: 'left' } };
    expect(
      (await expectSameAsAlone(await open('signatures', 'tokens'), [2, 5, 3].map(text), { rules })).modelCalls,
    ).toBe(1);
  });

  test('groups similar lengths', async () => {
    const requests = [3, 200, 5, 180, 4, 190].map(text);
    const stats = await expectSameAsAlone(await open('signatures', 'tokens'), requests, { rules: RULES.tokens });
    expect(stats.batchSizes).toEqual({ 3: 2 });
  });
});

describe('items of different sizes', () => {
  const images = [2, 3, 4].map((width) => [[{ image: tensor([times(width, () => 12)]) }]]);

  test('run in lockstep without a rule', async () => {
    expect((await expectSameAsAlone(await open('signatures', 'detect'), images)).explained).toContain(
      'run in lockstep',
    );
  });

  test("merge under 'items', and get the answers that the model's padding gives", async () => {
    const { results, stats } = await together(await open('signatures', 'detect'), images, {
      verify: true,
      rules: { inputs: 'items' },
    });
    expect(results.map(([score]) => score.item())).toEqual([6, 9, 12]);
    expect(stats.modelCalls).toBe(1);
  });
});

test('explainBatching says which way of joining was chosen and why', async () => {
  const method = await open('signatures', 'pyramid');
  const maps = (i) => [[tensor([[i, 1]]), tensor([[i, 2, 3]])]];
  const text = await method.explainBatching(times(3, maps), JOIN);
  expect(text).toMatch(
    /Way of joining 1, rejected: result\[0\].*\n {2}maps: one list of items\nWay of joining 2, in use: joined answers matched/,
  );
  expect(text).toContain('maps[1]: joined on axis 0');
  expect(method.batcher(JOIN).explain()).toBe(text);
});

test.each([
  ['the tail of a peaked softmax may move', 0.1, {}, 'in use'],
  ['a value near the peak may not', 0.8, { tolerance: 1e-7 }, 'in lockstep'],
  ['unless the tolerance says so', 0.8, { tolerance: 1e-2 }, 'in use'],
])('%s', async (_, rest, options, verdict) => {
  collectWarnings();
  const requests = times(4, (index) => row(...times(8, (at) => (at === index ? 1 : rest))));
  expect((await together(await open('hidden', 'peaked'), requests, options)).explained).toContain(verdict);
});

test.each([
  [undefined, { 2: 2 }],
  [Infinity, { 4: 1 }],
  [1, { 2: 2 }],
])('maxPadding: %s', async (maxPadding, sizes) => {
  const requests = [2, 3, 90, 99].map((length) => [tensor([times(length, (at) => BigInt(1 + (at % 49)))])]);
  const options = { rules: { ids: { pad: 0 } }, maxPadding };
  expect((await expectSameAsAlone(await open('hidden', 'masked_label'), requests, options)).batchSizes).toEqual(sizes);
});

test('padding that changes a mean is caught, though equal lengths passed', async () => {
  const warnings = collectWarnings();
  const method = await open('traps', 'mean');
  const options = { rules: { x: { pad: 0 } } };
  expect((await expectSameAsAlone(method, [row(1, 2), row(3, 4)], options)).modelCalls).toBe(1);
  await expectSameAsAlone(method, [row(1, 2), row(3, 4, 5)], options);
  expect(warnings).toEqual([expect.stringContaining('once padded')]);
  await expectSameAsAlone(method, [row(-1, -2), row(3, 4, 5)], options);
});

test('a batch size that tracing baked in is left to lockstep, with one warning and one try', async () => {
  const warnings = collectWarnings();
  const method = await open('baked');
  const requests = times(20, (i) => row(i, 1, 2));
  expect(await expectSameAsAlone(method, requests)).toMatchObject({ modelCalls: 1, checkCalls: 3 });
  expect(await expectSameAsAlone(method, requests)).toMatchObject({ modelCalls: 1, checkCalls: 0 });
  expect(warnings).toEqual([expect.stringMatching(/in lockstep.*throws on a joined call/)]);
});
