import { expect, test } from 'vitest';
import { answers, idsFor, open, read } from './support.js';

const DRAWS = 3000;

test.each(answers.shares)(
  "temperature $temperature, topK $topK and topP $topP draw with transformers' probabilities",
  async ({ prompt, shares, ...options }) => {
    const { lm } = await open('llama', { endTokens: [], maxQueueSize: Infinity });
    const draws = Array.from({ length: DRAWS }, (_, seed) =>
      read(lm.generate(prompt, { ...options, seed, maxTokens: 1 })),
    );
    const counts = shares.map(() => 0);
    for (const { ids } of await Promise.all(draws)) counts[ids[0]]++;
    for (const [id, share] of shares.entries()) {
      const allowed = share === 0 ? 0 : 4 * Math.sqrt(DRAWS * share * (1 - share)) + 2;
      expect(Math.abs(counts[id] - DRAWS * share), `token ${id}`).toBeLessThanOrEqual(allowed);
    }
  },
);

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
  const { ids } = await read(lm.generate([5], { temperature: 1e6, seed: 1, maxTokens: 100 }));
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
