import { expect, test } from 'vitest';
import { reranker } from '../../dist/tasks/index.js';
import { expectClose } from '../helpers/index.js';
import { open, refused, rounding, textAnswers } from './support.js';

const { texts, query, rerankers } = textAnswers;

test.each(Object.keys(rerankers))("%s gives CrossEncoder.predict's scores, the best first", async (name) => {
  const { rerank } = reranker(await open(name));
  const expected = rerankers[name].map((score, index) => ({ index, score })).sort((a, b) => b.score - a.score);
  expectClose(await rerank(query, texts, { truncate: true }), expected, rounding);
  expectClose(await rerank(query, texts, { truncate: true, topK: 2 }), expected.slice(0, 2), rounding);
});

test('a long list keeps its indices', async () => {
  const passages = Array.from({ length: 70 }, (_, index) => texts[index % 3]);
  const ranked = await reranker(await open('reranker')).rerank(query, passages);
  expect(new Set(ranked.map(({ index }) => index)).size).toBe(70);
  for (const { index, score } of ranked) expectClose(score, rerankers.reranker[index % 3], rounding);
});

test('bad input is refused by its place', async () => {
  const { rerank } = reranker(await open('reranker'));
  await refused(rerank(query, [...Array(20).fill(''), texts.at(-1)]), /^The query with passages\[20\] has \d+ tokens/);
  await refused(rerank(query, 'one passage'), /^passages: expected an array/);
  await refused(rerank(query, ['a', null]), /^passages\[1\]/);
  await refused(rerank('a'.repeat(32_001), ['a'], { truncate: true }), /^The query has 32001 characters/);
  await refused(rerank(undefined, ['a']), /^query/);
  expect(await rerank(query, [])).toEqual([]);
});
