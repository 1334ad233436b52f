// Whatever other sequences share its batcher, a sequence must answer as a separately loaded model would.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tensor } from '../../../dist/index.js';
import { check } from '../../fuzz/support.js';
import { expectClose } from '../../helpers/index.js';
import { chunk, decoderCarry, lstmCarry, open } from './support.js';

const rounding = { atol: 1e-5, rtol: 1e-4 };
const outcomeOf = (promise) => promise.catch((error) => error.message);

/** Streams `inputOf` for each caller, through one batcher and through the callers that `makeAlone` gives. */
async function expectSameAsAlone(
  model,
  makeAlone,
  { callers = 12, steps = 8, inputOf = chunk, carryOf = (_) => undefined, ...options } = {},
) {
  const batcher = model.batcher({ maxDelayMs: 2, ...options });
  const stream = async (caller, at: number) => {
    const results = [];
    for (let step = 0; step < steps; step++) results.push(await outcomeOf(caller.forward(inputOf(at, step))));
    return results;
  };
  const all = [...Array(callers).keys()];
  const merged = await Promise.all(all.map((at) => stream(model.sequence({ batcher, carry: carryOf(at) }), at)));
  for (const at of all) expectClose(merged[at], await stream(await makeAlone(at), at), rounding);
  const { requests, modelCalls } = batcher.stats();
  expect(requests).toBe(callers * steps);
  return { share: modelCalls / requests, explanation: batcher.explain(), batcher };
}

describe.each([true, false, 'results'])('with verify: %s', (verify) => {
  test('a state with its batch on axis 1, and a number that follows the rows', async () => {
    const { share, explanation } = await expectSameAsAlone(await open('voice'), () => open('voice'), { verify });
    expect(share).toBeLessThan(0.25);
    expect(explanation).toMatch(/Layers: [1-9]\d* of/);
  });

  test("an LSTM's carried state, where two axes have one row", async () => {
    const model = await open('recurrent');
    const { share } = await expectSameAsAlone(model, () => model.sequence({ carry: lstmCarry }), {
      verify,
      carryOf: () => lstmCarry,
    });
    expect(share).toBeLessThan(0.25);
  });
});

test('counters and a growing history share their steps', async () => {
  const { share, batcher } = await expectSameAsAlone(await open('clock'), () => open('clock'), { steps: 40 });
  expect(share).toBeLessThan(0.15);
  expect(batcher.stats().checkCalls).toBe(0);
});

test('a carried cache that grows, beside a constant for each caller', async () => {
  const model = await open('decoder');
  const carryOf = (at: number) => decoderCarry([[at, 1, 2, 3]]);
  const inputOf = (at, step) => ({ x: chunk(at, step) });
  const { share } = await expectSameAsAlone(model, (at) => model.sequence({ carry: carryOf(at) }), {
    carryOf,
    inputOf,
    steps: 30,
  });
  expect(share).toBeLessThan(0.2);
});

test('requests of several rows, and a change of rows that resets the model', async () => {
  const inputOf = (at, step) => chunk(at, step, step < 3 ? 2 + (at % 3) : 1);
  expect((await expectSameAsAlone(await open('voice'), () => open('voice'), { inputOf })).share).toBeLessThan(0.8);
});

test('a failure reaches its own sequence alone, which keeps what was written before it', async () => {
  const inputOf = (at, step) => (at === step ? tensor([[99, 0, 0, 0]]) : chunk(at, step));
  expect((await expectSameAsAlone(await open('fussy'), () => open('fussy'), { inputOf })).share).toBeLessThan(0.8);
});

test.each(['gossip', 'peak', 'outliers', 'window'])(
  '%s mixes its rows, and still keeps each sequence apart',
  async (name) => {
    const inputOf = (at, step) => (step === 5 && at === 3 ? tensor([[60, 0, 0, 0]]) : chunk(at, step));
    expect((await expectSameAsAlone(await open(name), () => open(name), { inputOf })).share).toBeLessThan(0.25);
  },
);

test('samples without a batch axis', async () => {
  const model = await open('voice');
  const batcher = model.batcher({ stack: true });
  await Promise.all(
    [0, 1, 2, 3, 4].map(async (at) => {
      const [caller, alone] = [model.sequence({ batcher }), model.sequence()];
      for (let step = 0; step < 6; step++) {
        const x = chunk(at, step);
        const answer = step === 4 ? caller.forwardSync(x.data) : await caller.forward(x.data);
        expectClose(answer, tensor(alone.forwardSync(x).data), rounding);
      }
    }),
  );
  expect(batcher.stats().modelCalls).toBeLessThan(25);
});

test.each(['voice', 'clock', 'fussy'])('sequences of %s join, leave, fork and reset at random', async (name) => {
  const model = await open(name);
  const batcher = model.batcher({ maxBatchSize: 6 });
  const action = fc.constantFrom('step', 'step', 'step', 'step', 'wait', 'sync', 'fork', 'reset', 'replace', 'bad');
  const script = fc.array(fc.tuple(fc.nat(7), action, fc.nat(50)), { minLength: 30, maxLength: 80 });
  const property = fc.asyncProperty(script, async (actions) => {
    const callers = Array.from({ length: 8 }, () => ({ own: model.sequence({ batcher }), history: [] }));
    const answers = [];
    for (const [at, what, value] of actions) {
      const { own, history } = callers[at];
      if (what === 'wait') await answers.at(-1 - (value % 4))?.answer;
      else if (what === 'reset') {
        own.reset();
        history.length = 0;
      } else if (what === 'fork') callers[value % 8] = { own: own.fork(), history: [...history] };
      else if (what === 'replace') {
        own.dispose();
        callers[at] = { own: model.sequence({ batcher }), history: [] };
      } else {
        history.push(what === 'bad' ? tensor([[99, 0, 0, 0]]) : chunk(value, history.length));
        const call = async () => (what === 'sync' ? own.forwardSync(history.at(-1)) : own.forward(history.at(-1)));
        answers.push({ answer: outcomeOf(call()), history: [...history] });
      }
    }
    for (const { answer, history } of answers) {
      const alone = model.sequence();
      expectClose(await answer, await history.map((x) => outcomeOf(alone.forward(x))).at(-1), rounding);
      await alone.dispose();
    }
  });
  await check(property, Math.ceil(Number(process.env.FUZZ_RUNS ?? 3000) / 100));
  expect(batcher.stats().modelCalls).toBeLessThan(batcher.stats().requests);
});
