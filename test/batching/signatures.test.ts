import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../support/index.js';
import { collectWarnings, expectLaw, open, row, times, together } from './support.js';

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
  expectClose(await method.batch(requestsOf(name), { rules: RULES[name] }), resultsOf(name));
});

test.each([
  ['bags', "'offsets': { offsetsOf: 'ids' }", undefined],
  ['lookup', "'table': 'shared'", undefined],
  ['tokens', "'result.tokens': { trimTo: 'text.ids' }", { 'text.*': { pad: 0 } }],
])('%s without its rule is still right, and the warning names the rule', async (name, hint, rules) => {
  const warnings = collectWarnings();
  const method = await open('signatures', name);
  await expectLaw(method, requestsOf(name), { rules });
  expect(warnings).toEqual([expect.stringContaining(hint)]);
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
  expectClose(await method.batch(requestsOf('ragged'), { verify: false }), resultsOf('ragged'));
  expect((await expectLaw(method, requestsOf('ragged').slice(0, 2), { verify: false })).modelCalls).toBe(1);
});

test('a result that followed both bags and values is checked again when they differ', async () => {
  const method = await open('signatures', 'ragged');
  const [single, uneven, , double] = requestsOf('ragged');
  await expectLaw(method, [single, double]);
  const other = [{ tags__values: tensor([7n]), tags__offsets: tensor([0n, 1n, 1n]) }];
  expect((await expectLaw(method, [uneven, other])).modelCalls).toBe(1);
});

test('unlike scalars, optionals, dtypes and sizes go into other batches', async () => {
  const x = (i) => tensor([[i, 1]]);
  const kinds = [
    (i) => [x(i)],
    (i) => ({ x: x(i), scale: 2 }),
    (i) => [x(i), x(1)],
    (i) => [tensor([[i, 1]], undefined, 'float64')],
    (i) => row(i, 1, 2),
    (i) => [x(i), tensor(3)],
    (i) => [x(i), tensor(4)],
  ];
  const requests = times(21, (i) => kinds[i % 7](i));
  expect((await expectLaw(await open('signatures', 'options'), requests)).batchSizes).toEqual({ 3: 7 });
});

test('key order does not split a batch', async () => {
  const requests = requestsOf('nested').map(([{ a, b }, pair], i) => [i % 2 ? { a, b } : { b, a }, pair]);
  expect((await expectLaw(await open('signatures', 'nested'), requests)).modelCalls).toBe(1);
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
  await expectLaw(method, [rows(2), rows(3)]);
  expect((await expectLaw(method, [rows(1), rows(3)])).modelCalls).toBe(1);
});

test('each caller owns its result and its copy of a constant', async () => {
  const results = await (await open('signatures', 'labelled')).batch(requestsOf('labelled'));
  for (const [flat] of results) expect(flat.data.buffer.byteLength).toBe(flat.data.byteLength);
  results[0][1].data.fill(0);
  results[0][2].pop();
  expectClose(results.slice(1), resultsOf('labelled').slice(1));
});

describe('padding', () => {
  const text = (length) => [{ ids: tensor([times(length, (i) => BigInt(i % 10))]), mask: [times(length, () => 1)] }];

  test('on the left is trimmed on the left', async () => {
    const rules = { ...RULES.tokens, 'text.*': { pad: 0, padSide: 'left' } };
    expect((await expectLaw(await open('signatures', 'tokens'), [2, 5, 3].map(text), { rules })).modelCalls).toBe(1);
  });

  test('groups similar lengths', async () => {
    const requests = [3, 200, 5, 180, 4, 190].map(text);
    const stats = await expectLaw(await open('signatures', 'tokens'), requests, { rules: RULES.tokens });
    expect(stats.batchSizes).toEqual({ 3: 2 });
  });
});

describe('items of unlike sizes', () => {
  const images = [2, 3, 4].map((width) => [[{ image: tensor([times(width, () => 12)]) }]]);

  test('go into other batches without a rule', async () => {
    expect((await expectLaw(await open('signatures', 'detect'), images)).modelCalls).toBe(3);
  });

  test("merge under 'items', and get the answers that the model's padding gives", async () => {
    const { results, stats } = await together(await open('signatures', 'detect'), images, {
      rules: { inputs: 'items' },
    });
    expect(results.map(([score]) => score.item())).toEqual([6, 9, 12]);
    expect(stats.modelCalls).toBe(1);
  });
});

describe('stack', () => {
  test('adds the batch axis and takes it away, for a lone call too', async () => {
    const method = await open('signatures');
    const [{ args, result }] = answers.forward;
    const sample = args[0].toArray()[0];
    const expected = tensor(result.data);
    expectClose(await method.batch([[sample], [sample]], { stack: true }), [expected, expected]);
    expectClose(await method.batcher({ stack: true }).call(sample), expected);
  });

  test('uses the axis that a rule names', async () => {
    const drop = ({ data, shape }, axis) => tensor(data, shape.toSpliced(axis, 1));
    const unstacked = ([x, state]) => [drop(x, 0), state.map((each) => drop(each, 1))];
    const cases = [answers.step[0], answers.step[3]];
    const requests = cases.map(({ args }) => unstacked(args));
    const rules = { hidden: { axis: 1 }, 'result[1]': { axis: 1 } };
    const { results, stats } = await together(await open('signatures', 'step'), requests, { stack: true, rules });
    expectClose(
      results,
      cases.map(({ result }) => unstacked(result)),
    );
    expect(stats.modelCalls).toBe(1);
  });
});

test.each([
  [{ txt: { pad: 0 } }, /txt matches nothing.*text\[\*\]/],
  [{ 'text.idz': { pad: 0 } }, /text\.idz matches nothing.*text\.ids, text\.mask/],
  [{ 'result.tokenz': { axis: 0 } }, /result\.tokenz matches nothing.*result\.tokens/],
  [{ 'result.tokens': { trimTo: 'text.ids' } }, /no pad rule/],
  [{ text: { pad: 0, axis: 1 } }, /padAxis/],
  [{ text: { padding: 0 } }, /"padding" is not one of/],
  [{ text: 'items' }, /matches nothing/],
  [{ text: 'share' }, /'items', 'shared' or an object/],
])('the rules %j are refused', async (rules, message) => {
  const method = await open('signatures', 'tokens');
  await expectError(method.batch(requestsOf('tokens'), { rules }), { code: 'ERR_TORCH_ARGUMENT', message: [message] });
});

test('explainBatching says which plan was chosen and why', async () => {
  const method = await open('signatures', 'pyramid');
  const maps = (i) => [[tensor([[i, 1]]), tensor([[i, 2, 3]])]];
  const text = await method.explainBatching(times(3, maps));
  expect(text).toMatch(/Plan 1, rejected: result\[0\].*\n {2}maps: one list of items\nPlan 2, in use, verified/);
  expect(text).toContain('maps[1]: joined on axis 0');
  expect(text).toContain('result[0]: split on axis 0');
  expect(method.batcher().explain()).toBe(text);
});
