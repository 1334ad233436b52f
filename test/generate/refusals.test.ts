import { expect, test } from 'vitest';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { expectError, runNode } from '../helpers/index.js';
import { answers, fileOf, open, read } from './support.js';

const code = 'ERR_TORCH_ARGUMENT';

test.each([
  ['llama', Array(256).fill(5), {}, /256 tokens, and the context holds 256/],
  ['llama', 'word '.repeat(1e6), {}, /5000000 characters/],
  ['llama', [{ role: 'x '.repeat(1e6), content: '' }], {}, /20000\d\d characters/],
  ['llama', [5, 300], {}, /prompt\[1\]: expected a token id below 300/],
  ['llama', [5, -1], {}, /prompt\[1\]: expected a whole number/],
  ['llama', [1.5], {}, /prompt\[0\]/],
  ['llama', null, {}, /prompt: expected token ids, a text or chat messages/],
  ['llama', [{ role: 'user' }], {}, /messages\[0\]/],
  ['llama', [5], { max_tokens: 3 }, /"max_tokens" is not one of maxTokens/],
  ['llama', [5], { temperature: -1 }, /options.temperature/],
  ['llama', [5], { topP: 0 }, /options.topP/],
  ['llama', [5], { stop: [''] }, /options.stop\[0\]/],
  ['llama', [5], { beams: 33 }, /options.beams/],
  ['llama', [5], { repetitionPenalty: 0 }, /options.repetitionPenalty/],
  ['llama', [5], { logitBias: { 300: 1 } }, /token ids below 300/],
  ['llama', [5], { logitBias: { cat: 1 } }, /options.logitBias/],
  ['llama', [5], { logitBias: { ...Array(300).fill(-Infinity) } }, /Every token is banned/],
  ['llama', [5], { inputs: {} }, /has no encoder/],
  ['t5', [{ role: 'user', content: 'x' }], {}, /no chat template/],
  ['t5', [], {}, /nothing to read/],
  ['t5', [5, 300], {}, /token id below 300/],
  ['t5', [], { inputs: { input_ids: [[5]] } }, /attention_mask/],
  ['bart', Array(161).fill(5), {}, /161 tokens/],
  ['bart', 'text', {}, /holds no tokenizer/],
  ['own', [], {}, /prompt is empty/],
  ['own', [5], { stop: 'x' }, /holds no tokenizer/],
  ['own_unwritten', [5], {}, /must write to each tensor of cache in place/],
  ['own_decomposed', [5], {}, /do not decompose/],
  ['own_every_token', [5], {}, /last token's logits/],
])('%s refuses case %#', async (name, prompt, options, message) => {
  const { lm } = await open(name);
  await expectError(read(lm.generate(prompt, options)), { code, message });
});

test('what cannot generate is told why', async () => {
  await using tagger = await load(fileOf('tagger'));
  await expectError(() => generator(tagger), { code, message: 'a step takes (tokens, positions, mask, cache)' });
  for (const make of [generator, tokenizer]) await expectError(() => make({}), { code, message: 'a Model' });
  await expectError(open('llama', { contextLength: 257 }), { code, message: "the model's own 256" });
  await expectError(read((await open('llama', {}, { grad: true })).lm.generate([5])), {
    code,
    message: 'without grad',
  });
});

test('without the optional packages, ids still generate, and text says what to install', async () => {
  const { prompt, tokens } = answers.llama[2];
  const { stdout, stderr } = await runNode(`
    const { Module, createRequire } = process.getBuiltinModule('node:module');
    const original = Module.prototype.require;
    Module.prototype.require = function (name) {
      return original.call(this, name.replace(/^tokenizers$/, 'not-installed'));
    };
    const { generator } = createRequire(modelPath('generate/llama.pt2'))('libtorch-node/generate');
    const lm = generator(await torch.load(modelPath('generate/llama.pt2')));
    console.log((await lm.generate(${JSON.stringify(prompt)}, { maxTokens: 1 }).next()).value.id);
    await lm.generate('text').next().catch((error) => console.log(error.message));`);
  expect(stdout).toMatch(new RegExp(`^${tokens[0]}\\n.*npm install tokenizers`));
  expect(stderr).toContain('TORCH_NO_TOKENIZER');
});
