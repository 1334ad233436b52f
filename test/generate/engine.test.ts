import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { memory } from '../../dist/index.js';
import { expectError } from '../helpers/index.js';
import { answers, FAMILIES, idsFor, open, read, tokensOf } from './support.js';

const expectedOf = (cases) => cases.map(({ tokens }) => tokens);
const longest = answers.llama.reduce((best, each) => (each.tokens.length > best.tokens.length ? each : best));

/** Room for any one of the cases by itself. */
async function mostBytesOf(lm, cases) {
  let most = 0;
  const { prompt, tokens } = cases.reduce((best, each) => (sizeOf(each) > sizeOf(best) ? each : best));
  for await (const _ of lm.generate(prompt, { maxTokens: tokens.length })) most = Math.max(most, lm.stats().cacheBytes);
  await lm.close();
  return 1.5 * most;
}

const sizeOf = ({ prompt, tokens }) => prompt.length + tokens.length;

describe.each(['llama', 't5', 'bart', 'own', ...FAMILIES])('%s', (name) => {
  const cases = answers[name];

  test.each([true, false])("gives Python's greedy tokens, alone and together (optimize: %s)", async (optimize) => {
    const { lm } = await open(name, {}, { optimize });
    expect(new Set(expectedOf(cases).flat()).size).toBeGreaterThan(10);
    for (const each of cases) expect(await idsFor(lm, each)).toEqual(each.tokens);
    expect(await Promise.all(cases.map((each) => idsFor(lm, each)))).toEqual(expectedOf(cases));
    const widest = Math.max(...Object.keys(lm.stats().batchSizes).map(Number));
    expect(widest).toBeGreaterThan(1);
  });

  test('answers the same whoever joins and leaves, and whatever is reused or preempted', async () => {
    const { model, lm: probe } = await open(name);
    const room = await mostBytesOf(probe, cases);
    const caller = fc.record({
      which: fc.nat(cases.length - 1),
      joinsAfter: fc.nat(90),
      reads: fc.nat(90),
      aborts: fc.boolean(),
      cacheKey: fc.constantFrom(undefined, 'a', 'b'),
    });
    const options = fc.record({
      maxBatchSize: fc.integer({ min: 1, max: 9 }),
      promptChunk: fc.integer({ min: 1, max: 80 }),
      maxCacheBytes: fc.constantFrom(Infinity, ...[1, 1.3, 2.5].map((times) => Math.ceil(times * room))),
    });
    const before = memory().tensors;
    const property = fc.asyncProperty(
      options,
      fc.array(caller, { minLength: 2, maxLength: 14, size: 'max' }),
      async (settings, callers) => {
        const lm = generator(model, settings);
        const call = async ({ which, joinsAfter, reads, aborts, cacheKey }) => {
          const { prompt, tokens } = cases[which];
          while (lm.stats().modelCalls < joinsAfter && lm.stats().running > 0) await new Promise(setImmediate);
          const controller = new AbortController();
          const seen = [];
          const given = { maxTokens: tokens.length, cacheKey, signal: controller.signal };
          for await (const { id } of lm.generate(prompt, given)) {
            expect(lm.stats().cacheBytes).toBeLessThanOrEqual(settings.maxCacheBytes);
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
    await fc.assert(property, { seed: 20, numRuns: FAMILIES.includes(name) ? 6 : 20 });
  });
});

test('callers share steps, and the counts say so', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  await Promise.all([[5], [5, 6, 7], [8, 9]].map((prompt) => read(lm.generate(prompt, { maxTokens: 20 }))));
  expect(lm.stats()).toMatchObject({
    requests: 3,
    tokens: 60,
    promptTokens: 6,
    modelCalls: 20,
    batchSizes: { 3: 20 },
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

const BYTES_PER_TOKEN = 2 * 2 * 16 * 4;

test('short callers beside a long one hold only what their own tokens need, and a step does not copy a cache', async () => {
  const { lm } = await open('llama', { endTokens: [], promptChunk: 1000 });
  const [long] = [200, 20, 20, 20].map((length) => lm.generate(Array(length).fill(9), { maxTokens: 20 }));
  const sizes = new Set();
  for await (const _ of long) sizes.add(lm.stats().cacheBytes);
  expect([...sizes]).toEqual([(260 + 4 * 19) * BYTES_PER_TOKEN]);
});

test('callers that do not fit together take turns, and one that does not fit alone is refused', async () => {
  const { lm } = await open('llama', { maxCacheBytes: 120 * BYTES_PER_TOKEN });
  const cases = answers.llama.filter((each) => sizeOf(each) <= 120);
  const tooLong = read(lm.generate(Array(121).fill(5)));
  const made = Promise.all(cases.map((each) => idsFor(lm, each)));
  await expectError(tooLong, { code: 'ERR_TORCH_ARGUMENT', message: ['121 tokens', 'maxCacheBytes'] });
  expect(await made).toEqual(expectedOf(cases));
  // Some were preempted, and read their prompts again.
  expect(lm.stats().promptTokens).toBeGreaterThan(cases.flatMap(({ prompt }) => prompt).length);
});

test("a detokenizer that throws for one caller changes no other's tokens", async () => {
  const { lm, model } = await open('llama');
  const others = answers.llama.filter((each) => each !== longest);
  const seen = new Set(others.flatMap(({ prompt, tokens }) => [...prompt, ...tokens]));
  const poison = longest.tokens.find((id) => !seen.has(id) && !longest.prompt.includes(id));
  const decode = tokenizer(model).decodeVerbatim.bind(tokenizer(model));
  vi.spyOn(tokenizer(model), 'decodeVerbatim').mockImplementation((ids) => {
    if (ids.includes(poison)) throw new Error('no such text');
    return decode(ids);
  });
  const failing = idsFor(lm, longest);
  const made = Promise.all(others.map((each) => idsFor(lm, each)));
  await expect(failing).rejects.toThrow('no such text');
  expect(await made).toEqual(expectedOf(others));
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
  expect(await others).toEqual(expectedOf(answers.own));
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

test.each([
  ['bfloat16', { dtype: 'bfloat16' }],
  ['int8', { quantize: 'int8' }],
])(
  "in %s, the log-probabilities after a cached prompt are about as near to float32's as PyTorch's",
  async (name, options) => {
    const { prompts, logprobs, errors } = answers.rounding;
    const { lm } = await open('llama', { promptChunk: 2, endTokens: [] }, options);
    const made = await Promise.all(prompts.map((each) => tokensOf(lm.generate(each, { maxTokens: 1, logprobs: 300 }))));
    const expected = logprobs.toArray();
    const squares = made.flatMap(([{ alternatives }], row) =>
      alternatives.map(({ id, logprob }) => (logprob - expected[row][id]) ** 2),
    );
    expect(squares).toHaveLength(300 * prompts.length);
    expect(Math.sqrt(squares.reduce((sum, each) => sum + each) / squares.length)).toBeLessThan(1.5 * errors[name]);
  },
);
