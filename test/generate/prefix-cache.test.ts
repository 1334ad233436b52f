import { expect, test } from 'vitest';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { memory } from '../../dist/index.js';
import { answers, FAMILIES, idsFor, open, read } from './support.js';

const SECRET = Array.from({ length: 30 }, (_, index) => 10 + index);

/** The tokens of one generation, and how much of its prompt was reused. */
async function turn(lm, prompt, options = {}) {
  const before = lm.stats().reusedTokens;
  const { ids, text } = await read(lm.generate(prompt, { maxTokens: 6, ...options }));
  return { ids, text, reused: lm.stats().reusedTokens - before };
}

test.each(['llama', ...FAMILIES])(
  "%s: a chat's next turn gives the tokens that it gives without reuse",
  async (name) => {
    const { lm, model } = await open(name, { endTokens: [] });
    let chat = [5, 6, 7];
    const reused = [];
    for (let round = 0; round < 6; round++) {
      const made = await turn(lm, chat);
      expect(made.ids).toEqual((await turn(generator(model, { endTokens: [] }), chat)).ids);
      reused.push(made.reused);
      chat = [...chat, ...made.ids, 20 + round, 30, 40];
    }
    // Past 32 tokens, Phi-3 reads its text again once, and dynamic RoPE depends on where each prompt ended.
    expect(reused).toEqual(name === 'dynamic_rope' ? [0, 8, 17, 26, 0, 0] : [0, 8, 17, 26, 35, 44]);
  },
);

test("a next turn goes on with transformers' tokens", async () => {
  const { lm } = await open('llama');
  const { prompt, tokens } = answers.llama.find((each) => each.tokens.length > 30);
  await turn(lm, prompt);
  expect(await turn(lm, [...prompt, ...tokens.slice(0, 20)])).toMatchObject({
    ids: tokens.slice(20, 26),
    reused: prompt.length + 5,
  });
});

test('without a key, nothing is reused for a caller who knows less than a whole prompt and its answer', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  const { ids } = await turn(lm, SECRET);
  const next = [...SECRET, ...ids, 50, 51, 52, 53];
  for (const guess of [SECRET.slice(0, 29), SECRET, [...SECRET, ...ids.slice(0, 4), 3, 3, 3]]) {
    expect((await turn(lm, guess, { maxTokens: 1, logitBias: { 4: 99 } })).reused).toBe(0);
  }
  expect((await turn(lm, next, { cacheKey: 'other' })).reused).toBe(0);
  expect((await turn(lm, next)).reused).toBe(35);
  // Knowing the first turn says nothing of how much of the second one a guess has right.
  for (const right of [0, 1, 3]) expect((await turn(lm, [...next.slice(0, 36 + right), 3, 3])).reused).toBe(36);
});

test('an answer whose text comes back as other tokens still counts', async () => {
  const { lm, model } = await open('llama', { endTokens: [] });
  const encode = (text) => tokenizer(model).encode(text);
  const letters = Object.fromEntries([...'the'].map((letter) => [encode(letter)[0], 99]));
  const { ids, text } = await turn(lm, SECRET, { logitBias: letters, noRepeatNgramSize: 2, maxTokens: 8 });
  expect(encode(text)).not.toEqual(ids);
  expect((await turn(lm, [...SECRET, ...encode(text), 5])).reused).toBeGreaterThanOrEqual(SECRET.length);
});

test('callers with one key share any prefix, even while it is being read', async () => {
  const { lm, model } = await open('llama', { promptChunk: 16, endTokens: [] });
  const system = answers.llama.at(-1).prompt;
  const prompts = [5, 6, 7, 8].map((id) => [...system, id, id]);
  const ask = (each, options) =>
    Promise.all(prompts.map((prompt) => idsFor(each, { prompt, tokens: Array(6) }, options)));
  expect(await ask(lm, { cacheKey: 'tenant' })).toEqual(await ask(generator(model, { endTokens: [] })));
  expect(lm.stats().promptTokens).toBeLessThan(1.5 * system.length);
  expect((await turn(lm, [...system.slice(0, 50), 3], { cacheKey: 'tenant' })).reused).toBe(50);
  expect((await turn(lm, [...system.slice(0, 50), 3], { cacheKey: 'stranger' })).reused).toBe(0);
});

test('a prompt that gave NaN lends no part of its cache', async () => {
  const { lm } = await open('own');
  const { prompt, tokens } = answers.own[1];
  await expect(turn(lm, [...prompt, 39], { cacheKey: 'a' })).rejects.toThrow('not finite');
  expect(await turn(lm, prompt, { cacheKey: 'a' })).toMatchObject({ ids: tokens.slice(0, 6), reused: 0 });
});

test('the least recently used prefix gives way, and disposing of the model frees the rest', async () => {
  const before = memory().tensors;
  const { lm, model } = await open('llama', { maxCacheBytes: 3 * 35 * 256, endTokens: [] });
  const reusedBy = async (cacheKey) => (await turn(lm, SECRET, { cacheKey })).reused;
  for (const key of 'abc') expect(await reusedBy(key)).toBe(0);
  expect([await reusedBy('c'), await reusedBy('a')]).toEqual([29, 0]);
  expect(lm.stats().cacheBytes).toBe(3 * 35 * 256);
  await model.dispose();
  expect([lm.stats().cacheBytes, memory().tensors]).toEqual([0, before]);
});
