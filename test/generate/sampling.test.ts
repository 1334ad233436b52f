import { expect, test } from 'vitest';
import { expectClose } from '../helpers/index.js';
import { answers, idsFor, open, read, tokensOf, withFields, withSettings } from './support.js';

const DRAWS = 2000;
const VERSION_1 = { temperature: 0, topK: 0, topP: 1, sharesSteps: true };

async function expectShares(lm, { prompt, shares }, options = {}) {
  const draws = Array.from({ length: DRAWS }, (_, seed) =>
    read(lm.generate(prompt, { ...options, seed, maxTokens: 1 })),
  );
  const counts = shares.map(() => 0);
  for (const { ids } of await Promise.all(draws)) counts[ids[0]]++;
  for (const [id, share] of shares.entries()) {
    const allowed = share === 0 ? 0 : 4 * Math.sqrt(DRAWS * share * (1 - share)) + 2;
    expect(Math.abs(counts[id] - DRAWS * share), `token ${id}`).toBeLessThanOrEqual(allowed);
  }
}

const MANY = { endTokens: [], maxQueueSize: Infinity, maxBatchSize: 64 };

test.each(answers.shares)("$settings draws with transformers' probabilities", async (each) => {
  await expectShares((await open(withSettings('llama', each.section), MANY)).lm, each);
});

test.each([
  ['a new file', 'llama'],
  [
    'a file with a manifest of version 1',
    withFields('llama', 'libtorch-node.json', { version: 1, generation: VERSION_1 }),
  ],
])("with %s of a greedy model, a temperature draws among transformers' 50 tokens", async (_, source) => {
  const [hot] = answers.shares;
  expect(hot.shares.filter(Boolean)).toHaveLength(50);
  await expectShares((await open(source, MANY)).lm, hot, hot.settings);
});

test("logprobs are the model's own, whatever is banned", async () => {
  const { lm } = await open('llama');
  const { prompt, steps } = answers.logprobs;
  const tokens = await tokensOf(lm.generate(prompt, { maxTokens: 4, logprobs: 3 }));
  const [values, indices] = steps.topk(3).map((each) => each.toArray());
  expect(tokens).toHaveLength(4);
  for (const [at, { id, text, logprob, alternatives }] of tokens.entries()) {
    expect(alternatives.map((each) => each.id)).toEqual(indices[at].map(Number));
    expectClose([logprob, ...alternatives.map((each) => each.logprob)], [values[at][0], ...values[at]], { atol: 1e-4 });
    if (!alternatives[0].text.includes('\ufffd')) expect(alternatives[0]).toMatchObject({ id, text });
  }
  const logitBias = { [tokens[0].id]: -Infinity };
  const [second] = await tokensOf(lm.generate(prompt, { maxTokens: 1, logprobs: 0, logitBias }));
  expect(second).toMatchObject({
    id: Number(indices[0][1]),
    logprob: expect.closeTo(values[0][1], 3),
    alternatives: [],
  });
});

test("frequency and presence penalties follow OpenAI's formula, and leave the prompt out", async () => {
  const { lm } = await open('llama', { endTokens: [] });
  const logitBias = new Map([7, 8, 9].map((id) => [id, 8]));
  const options = { maxTokens: 40, logprobs: 300, logitBias, frequencyPenalty: 0.7, presencePenalty: 1.5 };
  const counts = Array(300).fill(0);
  for (const { id, alternatives } of await tokensOf(lm.generate([7, 8, 7], options))) {
    const score = (each) =>
      each.logprob + (logitBias.get(each.id) ?? 0) - counts[each.id] * 0.7 - Math.sign(counts[each.id]) * 1.5;
    expect(id).toBe(alternatives.reduce((best, each) => (score(each) > score(best) ? each : best)).id);
    counts[id]++;
  }
  expect(Math.max(...counts)).toBeGreaterThan(2);
});

test('a seed gives the same tokens whoever else is generating, and another seed gives others', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  const sample = (seed, index = 3) =>
    idsFor(lm, answers.llama[index], { temperature: 1.2, topP: 0.95, seed, maxTokens: 60 });
  const alone = await sample(7);
  const [, together, other, unseeded, unseededAgain] = await Promise.all([
    sample(1, 7),
    sample(7n),
    sample(8),
    sample(),
    sample(),
  ]);
  expect(together).toEqual(alone);
  expect(new Set([alone, other, unseeded, unseededAgain].map(String)).size).toBe(4);
});

test('each token of an answer gets random numbers of its own', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  const { ids } = await read(lm.generate([5], { temperature: 1e6, topK: 0, seed: 1, maxTokens: 100 }));
  expect(new Set(ids).size).toBeGreaterThan(70);
});

test.each([
  { topK: 1, temperature: 5 },
  { topP: 1e-9, temperature: 5 },
  { temperature: 1e-30 },
  { temperature: 1e-300 },
])('%o is greedy', async (options) => {
  const { lm } = await open('llama');
  expect(await idsFor(lm, answers.llama[4], options)).toEqual(answers.llama[4].tokens);
});
