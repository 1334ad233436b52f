import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../helpers/index.js';
import { collectWarnings, expectLayersShared, expectSameAsAlone, open, row, times, together } from './support.js';

const answers = readAnswers('batching/signatures');
const requestsOf = (name) => answers[name].map(({ args }) => args);
const resultsOf = (name) => answers[name].map(({ result }) => result);

test.each(Object.keys(answers))(
  "%s gives PyTorch's answers from one group, with no rule and no check",
  async (name) => {
    const warnings = collectWarnings();
    const { results, stats } = await together(await open('signatures', name), requestsOf(name));
    expectClose(results, resultsOf(name));
    expect({ ...stats, warnings }).toMatchObject({ modelCalls: 1, checkCalls: 0, warnings: [] });
  },
);

test.each(['forward', 'encode', 'step', 'ragged', 'bags'])(
  '%s shares its layer, whichever axis holds its rows',
  async (name) => {
    const requests = [requestsOf(name)[0], requestsOf(name).at(-1)];
    expectLayersShared((await together(await open('signatures', name), requests)).explained);
  },
);

test('rules for padding are accepted, and nothing is padded', async () => {
  const stats = await expectSameAsAlone(await open('traps', 'mean'), [row(1, 2), row(3, 4, 5)], {
    rules: { x: { pad: 0 } },
    maxPadding: 0,
    tolerance: 0.5,
  });
  expect(stats).toMatchObject({ modelCalls: 1, checkCalls: 0 });
});

test('different scalars, optionals, dtypes and sizes share a group', async () => {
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
  expect((await expectSameAsAlone(await open('signatures', 'options'), requests)).batchSizes).toEqual({ 21: 1 });
});

test('offsets that reach outside their own values fail alone', async () => {
  const requests = [[tensor([1n]), tensor([0n, 3n])], ...requestsOf('bags')];
  const { outcomes, results } = await together(await open('signatures', 'bags'), requests);
  expectClose(results.slice(1), resultsOf('bags'));
  expect(outcomes[0].reason.code).toBe('ERR_TORCH_EXECUTION');
});

test('each caller owns its result and its copy of a constant', async () => {
  const results = await (await open('signatures', 'labelled')).batch(requestsOf('labelled'));
  for (const [flat] of results) expect(flat.data.buffer.byteLength).toBe(flat.data.byteLength);
  results[0][1].data.fill(0);
  results[0][2].pop();
  expectClose(results.slice(1), resultsOf('labelled').slice(1));
});

describe.each([true, 'results'])('stack, with verify: %s', (verify) => {
  test('adds the batch axis and takes it away, for a lone call too', async () => {
    const method = await open('signatures');
    const [{ args, result }] = answers.forward;
    const sample = args[0].toArray()[0];
    const expected = tensor(result.data);
    expectClose(await method.batch([[sample], [sample]], { stack: true, verify }), [expected, expected]);
    expectClose(await method.batcher({ stack: true, verify }).call(sample), expected);
  });

  test('uses the axis that a rule names', async () => {
    const drop = ({ data, shape }, axis) => tensor(data, shape.toSpliced(axis, 1));
    const unstacked = ([x, state]) => [drop(x, 0), state.map((each) => drop(each, 1))];
    const cases = [answers.step[0], answers.step[3]];
    const requests = cases.map(({ args }) => unstacked(args));
    const rules = { hidden: { axis: 1 }, 'result[1]': { axis: 1 } };
    const { results, stats } = await together(await open('signatures', 'step'), requests, {
      stack: true,
      rules,
      verify,
    });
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
