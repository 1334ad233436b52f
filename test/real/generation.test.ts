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

test('the server transcribes a recording', async () => {
  const [{ audio, text }] = pythonAnswers('generation').whisper;
  const server = await start(exportedFile(MODELS.whisper));
  const inputs = [{ name: 'audio', datatype: 'FP32', shape: audio.shape, data: Array.from(audio.data) }];
  const reply = await server.infer('whisper-tiny', inputs, { parameters: { max_tokens: 32 } });
  expect(reply.json.outputs[0]).toMatchObject({ name: 'text_output', data: [text] });
});
