// Each setting of generation_config.json, against transformers' own `generate`.
import { describe, expect, test } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { answers, FAMILIES, idsFor, open, read, withSettings } from './support.js';

describe.each(['llama', 'bart'])('%s', (name) => {
  test.each(answers[`${name}_settings`])("$settings gives transformers' tokens", async ({ section, cases }) => {
    const { lm } = await open(withSettings(name, section), { promptChunk: 8 });
    const made = await Promise.all(cases.map(async ({ prompt }) => (await read(lm.generate(prompt))).ids));
    // An encoder-decoder's forced first token is not yielded.
    const hidden = Number(name === 'bart' && 'forcedFirstToken' in section);
    expect(made).toEqual(cases.map(({ tokens }) => tokens.slice(hidden)));
  });
});

const OPTIONS = {
  repetition_penalty: 'repetitionPenalty',
  no_repeat_ngram_size: 'noRepeatNgramSize',
  num_beams: 'beams',
  length_penalty: 'lengthPenalty',
  min_new_tokens: 'minTokens',
};
const asOptions = answers.llama_settings.filter(({ settings }) => Object.keys(settings).every((key) => key in OPTIONS));

test.each(asOptions)("$settings works as a caller's options too, beside callers without them", async (each) => {
  const { lm } = await open('llama');
  const options = Object.fromEntries(Object.entries(each.settings).map(([key, value]) => [OPTIONS[key], value]));
  const made = each.cases.map((one) => idsFor(lm, one, { ...options, maxTokens: 24 }));
  expect(await idsFor(lm, answers.llama[3])).toEqual(answers.llama[3].tokens);
  expect(await Promise.all(made)).toEqual(each.cases.map(({ tokens }) => tokens));
});

test.each(FAMILIES)("%s gives transformers' beam search, also when it is preempted", async (name) => {
  const cases = answers[`${name}_beams`];
  const search = (lm) => Promise.all(cases.map((each) => idsFor(lm, each, { beams: 3, maxTokens: 12 })));
  const { lm, model } = await open(name);
  let most = 0;
  for await (const _ of lm.generate(cases[1].prompt, { beams: 3, maxTokens: 12 }))
    most = Math.max(most, lm.stats().cacheBytes);
  expect(await search(lm)).toEqual(cases.map(({ tokens }) => tokens));
  expect(await search(generator(model, { maxCacheBytes: 3 * most }))).toEqual(cases.map(({ tokens }) => tokens));
});

test('a beam search yields tokens before it ends, and a forced end counts as a length', async () => {
  const [{ section, cases }] = answers.bart_settings;
  const { lm } = await open(withSettings('bart', section));
  const cut = cases.find(({ tokens }) => tokens.length === section.maxLength - 2);
  expect((await read(lm.generate(cut.prompt))).reason).toBe('length');
  const long = (await open('llama', { endTokens: [] })).lm.generate([5], { beams: 3, maxTokens: 200 });
  await long.next();
  expect(long.finishReason).toBeUndefined();
  await long.return();
});

test('beams that draw at random follow their seed', async () => {
  const { lm } = await open('llama', { endTokens: [] });
  const sample = async (seed) => (await read(lm.generate([5], { beams: 3, temperature: 2, seed, maxTokens: 20 }))).ids;
  const [first, again, other] = await Promise.all([1, 1, 2].map(sample));
  expect([first.length, again]).toEqual([20, first]);
  expect(other).not.toEqual(first);
});
