import { describe, expect, test } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { exportedFile } from '../../scripts/real.js';
import { read } from '../generate/support.js';
import { start } from '../serve/support.js';
import { pythonAnswers } from './support.js';

const MODELS = {
  distilgpt2: 'distilbert/distilgpt2',
  smollm2: 'HuggingFaceTB/SmolLM2-135M-Instruct',
  t5: 'google-t5/t5-small',
  whisper: 'openai/whisper-tiny',
};

describe.each(Object.entries(MODELS))('%s', (key, name) => {
  test("gives transformers' greedy tokens, alone and with 8 unlike users; a seeded sample does not change", async () => {
    const cases = pythonAnswers('generation')[key];
    await using model = await load(exportedFile(name), { device: 'cpu' });
    const lm = generator(model);
    const answer = async ({ prompt = [], audio }, options = {}) => {
      const inputs = audio && (await model.method('features').call(audio));
      const { ids, text } = await read(lm.generate(prompt, { maxTokens: 32, inputs, ...options }));
      return { tokens: ids, text };
    };
    const expected = cases.map(({ tokens, text }) => ({ tokens, text }));
    for (const [index, each] of cases.entries()) expect(await answer(each)).toEqual(expected[index]);
    expect(await Promise.all(cases.map((each) => answer(each)))).toEqual(expected);
    expect(Math.max(...Object.keys(lm.stats().batchSizes).map(Number))).toBeGreaterThan(3);

    const sample = (each, seed) => answer(each, { temperature: 1, topP: 0.95, seed });
    const alone = [];
    for (const [seed, each] of cases.entries()) alone.push(await sample(each, seed));
    expect(await Promise.all(cases.map(sample))).toEqual(alone);
    expect(alone).not.toEqual(expected);
  });
});

test.each(['facebook/bart-large-cnn', MODELS.t5, MODELS.smollm2])(
  "%s gives transformers' text under its own settings",
  async (name) => {
    const cases = pythonAnswers('generation')[name];
    await using model = await load(exportedFile(name), { device: 'cpu' });
    const lm = generator(model);
    const answer = async ({ prompt, maxTokens }) =>
      (await read(lm.generate(prompt, { maxTokens: maxTokens ?? undefined }))).text;
    expect(await Promise.all(cases.map(answer))).toEqual(cases.map(({ text }) => text));
  },
);

test("SmolLM2 does not read a chat's earlier turns again, and answers in JSON that fits a schema", async () => {
  await using model = await load(exportedFile(MODELS.smollm2), { device: 'cpu' });
  const [lm, fresh] = [generator(model), generator(model)];
  const chat = [{ role: 'user', content: 'Name a river in Europe, in one sentence.' }];
  const first = await read(lm.generate(chat, { maxTokens: 64 }));
  const earlier = lm.stats().promptTokens + first.ids.length;
  chat.push({ role: 'assistant', content: first.text }, { role: 'user', content: 'Give its name and length as JSON.' });
  const properties = {
    name: { type: 'string', maxLength: 30 },
    kilometres: { type: 'integer', minimum: 1, maximum: 7000 },
  };
  const schema = { type: 'object', properties, required: ['name', 'kilometres'] };
  const second = await read(lm.generate(chat, { schema }));
  expect(lm.stats().reusedTokens).toBe(earlier);
  expect(second).toEqual(await read(fresh.generate(chat, { schema })));
  expect(JSON.parse(second.text)).toEqual({ name: expect.any(String), kilometres: expect.any(Number) });
});

test('the server transcribes a recording', async () => {
  const [{ audio, text }] = pythonAnswers('generation').whisper;
  const server = await start(exportedFile(MODELS.whisper));
  const inputs = [{ name: 'audio', datatype: 'FP32', shape: audio.shape, data: Array.from(audio.data) }];
  const reply = await server.infer('whisper-tiny', inputs, { parameters: { max_tokens: 32 } });
  expect(reply.json.outputs[0]).toMatchObject({ name: 'text_output', data: [text] });
});
