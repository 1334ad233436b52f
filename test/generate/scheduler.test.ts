import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { memory } from '../../dist/index.js';
import { expectError } from '../helpers/index.js';
import { answers, idsFor, open, read } from './support.js';

const tokensOf = (cases) => cases.map(({ tokens }) => tokens);
const longest = answers.llama.reduce((best, each) => (each.tokens.length > best.tokens.length ? each : best));

describe.each(['llama', 't5', 'bart', 'own'])('%s', (name) => {
  const cases = answers[name];

  test.each([true, false])("gives Python's greedy tokens, alone and together (optimize: %s)", async (optimize) => {
    const { lm } = await open(name, {}, { optimize });
    expect(new Set(tokensOf(cases).flat()).size).toBeGreaterThan(10);
    for (const each of cases) expect(await idsFor(lm, each)).toEqual(each.tokens);
    expect(await Promise.all(cases.map((each) => idsFor(lm, each)))).toEqual(tokensOf(cases));
    const widest = Math.max(...Object.keys(lm.stats().batchSizes).map(Number));
    expect(widest > 1).toBe(name !== 'bart');
  });

  test('answers the same whoever joins and leaves, and when', async () => {
    const { model } = await open(name);
    const caller = fc.record({
      which: fc.nat(cases.length - 1),
      joinsAfter: fc.nat(90),
      reads: fc.nat(90),
      aborts: fc.boolean(),
    });
    const options = fc.record({
      maxBatchSize: fc.integer({ min: 1, max: 9 }),
      promptChunk: fc.integer({ min: 1, max: 80 }),
    });
    const before = memory().tensors;
    const property = fc.asyncProperty(
      options,
      fc.array(caller, { minLength: 2, maxLength: 14, size: 'max' }),
      async (settings, callers) => {
        const lm = generator(model, settings);
        const call = async ({ which, joinsAfter, reads, aborts }) => {
          const { prompt, tokens } = cases[which];
          while (lm.stats().modelCalls < joinsAfter && lm.stats().running > 0) await new Promise(setImmediate);
          const controller = new AbortController();
          const seen = [];
          for await (const { id } of lm.generate(prompt, { maxTokens: tokens.length, signal: controller.signal })) {
            if (seen.length === reads) {
              if (aborts) controller.abort();
              break;
            }
            seen.push(id);
          }
          expect(seen).toEqual(tokens.slice(0, reads));
        };
        await Promise.all(callers.map(call));
        await lm.close();
        expect(lm.stats()).toMatchObject({ running: 0, queued: 0, cacheBytes: 0 });
        expect(Math.max(0, ...Object.keys(lm.stats().batchSizes).map(Number))).toBeLessThanOrEqual(
          settings.maxBatchSize,
        );
        expect(memory().tensors).toBe(before);
      },
    );
    await fc.assert(property, { seed: 20, numRuns: 25 });
  });
});

test('callers share steps, and the counts say so', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  await Promise.all([[5], [5, 6, 7], [8, 9]].map((prompt) => read(lm.generate(prompt, { maxTokens: 20 }))));
  expect(lm.stats()).toMatchObject({
    requests: 3,
    tokens: 60,
    promptTokens: 6,
    modelCalls: 22,
    batchSizes: { 1: 3, 3: 19 },
  });
});

test('a long prompt is read in chunks, between the steps of the others', async () => {
  const { lm } = await open('llama', { promptChunk: 10, endTokens: [] });
  const short = lm.generate([5], { maxTokens: 100 });
  await short.next();
  const long = lm.generate(Array(200).fill(7), { maxTokens: 1 });
  const late = lm.generate([6], { maxTokens: 1 });
  await late.next();
  expect(lm.stats().promptTokens).toBeLessThan(40);
  await long.next();
  expect(lm.stats().tokens).toBeGreaterThan(20);
  await short.return();
});

test('a reader that never reads holds up no one, and can read it all later', async () => {
  const { lm } = await open('llama', { maxBatchSize: 1 });
  const slow = lm.generate(longest.prompt, { maxTokens: longest.tokens.length });
  expect(await idsFor(lm, answers.llama[2])).toEqual(answers.llama[2].tokens);
  expect((await read(slow)).ids).toEqual(longest.tokens);
});

test('an abort rejects with its reason, and frees a place or a spot in the queue', async () => {
  const { lm } = await open('llama', { maxBatchSize: 1, maxQueueSize: 1, endTokens: [] });
  const [running, waiting] = [new AbortController(), new AbortController()];
  const [first, second] = [running, waiting].map(({ signal }) => lm.generate([5], { signal }));
  await expectError(read(lm.generate([5])), { code: 'ERR_TORCH_QUEUE_FULL', message: 'maxQueueSize' });
  waiting.abort('no longer wanted');
  await expect(second.next()).rejects.toBe('no longer wanted');
  const third = idsFor(lm, answers.llama[2]);
  await first.next();
  running.abort('enough');
  await expect(first.next()).rejects.toBe('enough');
  expect(await first.next()).toEqual({ done: true, value: undefined });
  expect(await third).toEqual(answers.llama[2].tokens);
  expect(lm.stats().tokens).toBeLessThan(answers.llama[2].tokens.length + 5);
  await expect(read(lm.generate([5], { signal: AbortSignal.abort('early') }))).rejects.toBe('early');
});

test('the cache stays within its stated bound, and a step does not copy it', async () => {
  const [maxBatchSize, contextLength, bytesPerToken] = [4, 200, 2 * 2 * 16 * 4];
  const { lm } = await open('llama', { maxBatchSize, contextLength, endTokens: [] });
  const sizes = [];
  const watch = async (length) => {
    for await (const _ of lm.generate(Array(length).fill(9))) sizes.push(lm.stats().cacheBytes);
  };
  await Promise.all([1, 150, 30, 199, 80, 5, 120, 60].map(watch));
  expect(Math.max(...sizes)).toBeLessThanOrEqual(2 * maxBatchSize * (1.25 * contextLength + 64) * bytesPerToken);
  sizes.length = 0;
  await watch(1);
  expect(sizes).toHaveLength(199);
  expect(new Set(sizes).size).toBeLessThanOrEqual(5);
});

test('a step that throws for one caller fails only that one, after its tokens so far', async () => {
  const { lm } = await open('own');
  const [first, second, long] = answers.own;
  const others = Promise.all([first, second].map((each) => idsFor(lm, each)));
  const seen = [];
  const overrun = async () => {
    for await (const { id } of lm.generate(long.prompt)) seen.push(id);
  };
  await expectError(overrun, { code: 'ERR_TORCH_EXECUTION', message: 'index' });
  expect(seen).toEqual(long.tokens);
  expect(await others).toEqual([first.tokens, second.tokens]);
  expect(lm.stats().batchSizes[2]).toBeGreaterThan(10);
});

test('logits that are NaN are an error, and reach no one else', async () => {
  const { lm } = await open('own');
  const others = Promise.all(answers.own.map((each) => idsFor(lm, each)));
  await expectError(read(lm.generate([4, 39, 4])), { code: 'ERR_TORCH_EXECUTION', message: 'not finite' });
  expect(await others).toEqual(tokensOf(answers.own));
});

test('closing lets accepted generations finish; disposing of the model ends them', async () => {
  const { lm, model } = await open('llama');
  const accepted = lm.generate(longest.prompt, { maxTokens: longest.tokens.length });
  await lm.close();
  expect(accepted.finishReason).toBe('length');
  await expectError(read(lm.generate([5])), { code: 'ERR_TORCH_DISPOSED', message: 'closed' });

  const before = memory().tensors;
  const other = generator(model, { endTokens: [] });
  const cut = [other.generate([5]), other.generate([6, 7])];
  await cut[1].next();
  await model.dispose();
  for (const each of [...cut, other.generate([5])]) await expectError(read(each), { code: 'ERR_TORCH_DISPOSED' });
  await other.close();
  expect(memory().tensors).toBe(before);
});

test.each([{ dtype: 'bfloat16' }, { quantize: 'int8' }])(
  'with %o, the cache still carries the prompt',
  async (options) => {
    const { lm } = await open('llama', {}, options);
    const made = await Promise.all(answers.llama.map((each) => idsFor(lm, each, { maxTokens: 2 })));
    const same = answers.llama.filter(({ tokens }, index) => String(tokens.slice(0, 2)) === String(made[index]));
    expect(same.length).toBeGreaterThan(answers.llama.length / 2);
  },
);
