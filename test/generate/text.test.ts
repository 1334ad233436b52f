import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Detokenizer } from '../../dist/generate/detokenizer.js';
import { tokenizer } from '../../dist/generate/index.js';
import { load, tensor } from '../../dist/index.js';
import { exact, expectClose, expectError } from '../helpers/index.js';
import { answers, fileOf, idsFor, open, read } from './support.js';

const [cat] = answers.texts;

test("texts and chats give Python's tokens and text", async () => {
  const { lm, model } = await open('llama');
  for (const { prompt, ids, tokens, text } of answers.texts) {
    expect(tokenizer(model).encode(prompt)).toEqual(ids);
    expect(await read(lm.generate(prompt, { maxTokens: tokens.length }))).toEqual({
      ids: tokens,
      text,
      reason: 'length',
    });
  }
});

test('token ids may be bigints, a typed array or a tensor, and are read at once', async () => {
  const { lm } = await open('llama');
  for (const prompt of [cat.ids.map(BigInt), Int32Array.from(cat.ids), tensor([cat.ids], undefined, 'int64')]) {
    const made = idsFor(lm, { prompt, tokens: cat.tokens });
    prompt.fill?.(prompt[0]);
    expect(await made).toEqual(cat.tokens);
  }
});

test('an end token, a stop token, maxTokens and a full context each end an answer, and say which', async () => {
  const { lm, model } = await open('llama', { endTokens: [cat.tokens[6]], contextLength: 30 });
  const upTo = (id) => cat.tokens.slice(0, cat.tokens.indexOf(id));
  expect(await read(lm.generate(cat.ids))).toMatchObject({ ids: upTo(cat.tokens[6]), reason: 'end' });
  expect(await read(lm.generate(cat.ids, { stop: [cat.tokens[2]] }))).toMatchObject({
    ids: upTo(cat.tokens[2]),
    reason: 'stop',
  });
  expect(await read(lm.generate(cat.ids, { maxTokens: 0 }))).toMatchObject({ ids: [], reason: 'length' });
  const { ids, reason } = await read(lm.generate(Array(28).fill(tokenizer(model).encode('x')[0])));
  expect([ids.length, reason]).toEqual([2, 'length']);
});

test('a stop text ends the answer just before it', async () => {
  const { lm } = await open('llama');
  const { index, 0: stop } = /(?<=.{6})[ -~]{3}/s.exec(cat.text);
  expect(await read(lm.generate(cat.prompt, { stop }))).toMatchObject({
    text: cat.text.slice(0, index),
    reason: 'stop',
  });
});

test('the pieces add up to the text before the first stop, and never split a character', async () => {
  const texter = tokenizer((await open('llama')).model);
  const textOf = (options) =>
    fc.string({ unit: fc.constantFrom('the', ' cat', 'a', ' ', 'é', '東', '🙂'), ...options });
  const stopsOf = fc.array(textOf({ minLength: 1, maxLength: 3 }), { maxLength: 1 });
  const property = fc.property(textOf(), textOf({ size: 'medium' }), stopsOf, (prompt, text, stops) => {
    const detokenizer = new Detokenizer({ decode: (ids) => texter.decode(ids) }, texter.encode(prompt), stops);
    const ids = texter.encode(text);
    const pieces = [];
    const take = ({ tokens, stopped }) => pieces.push(...tokens) >= 0 && stopped;
    const stopped = ids.some((id) => take(detokenizer.add({ id, text: '' }))) || take(detokenizer.finish());
    expect(stopped).toBe(stops.some((stop) => text.includes(stop)));
    expect(pieces.map((piece) => piece.text).join('')).toBe(stopped ? text.split(stops[0])[0] : text);
    expect(pieces.map(({ id }) => id)).toEqual(stopped ? ids.slice(0, pieces.length) : ids);
    expect(pieces.filter((piece) => /\p{Surrogate}/u.test(piece.text))).toEqual([]);
  });
  fc.assert(property, { seed: 20, numRuns: 2000 });
});

test('a word keeps its space where the decoder drops that of a first word', () => {
  const words = ['', ' Hello', ' world', ' ', '!'];
  const decode = (ids) =>
    ids
      .map((id) => words[id])
      .join('')
      .replace(/^ /, '');
  const textOf = (prompt, ids) => {
    const detokenizer = new Detokenizer({ decode }, prompt, []);
    return ids.flatMap((id) => detokenizer.add({ id, text: '' }).tokens.map(({ text }) => text)).join('');
  };
  expect(textOf([1], [0, 2, 3, 2, 4])).toBe(' world  world!');
  expect(textOf([0], [1, 2])).toBe('Hello world');
});

test("an encoder reads the prompt, or else `inputs`, after which the prompt is the answer's beginning", async () => {
  const { lm, model } = await open('t5');
  const { prompt, tokens } = answers.t5_text;
  const inputs = tokenizer(model).inputs(prompt);
  expect(await idsFor(lm, { prompt, tokens })).toEqual(tokens);
  for (const start of [[], '', [0]]) expect(await idsFor(lm, { prompt: start, tokens }, { inputs })).toEqual(tokens);
  expect(await idsFor(lm, { prompt: tokens.slice(0, 3), tokens: tokens.slice(3) }, { inputs })).toEqual(
    tokens.slice(3),
  );
  const padded = { input_ids: inputs.input_ids.pad([0, 4]), attention_mask: inputs.attention_mask.pad([0, 4]) };
  expect(await idsFor(lm, { prompt: [], tokens }, { inputs: padded })).toEqual(tokens);
  const twoRows = { input_ids: [[5], [6]], attention_mask: [[1], [1]] };
  await expectError(read(lm.generate([], { inputs: twoRows })), { code: 'ERR_TORCH_ARGUMENT', message: '2 rows' });
});

test("a file's tokenizer makes Python's inputs, and texts of unlike lengths share calls", async () => {
  await using model = await load(fileOf('tagger'), { device: 'cpu' });
  const requests = answers.tagger.map(({ text, pair }) =>
    tokenizer(model).inputs(text, { pair: pair ?? undefined, truncate: true }),
  );
  expectClose(
    requests,
    answers.tagger.map(({ inputs }) => inputs),
    exact,
  );
  const batcher = model.batcher();
  for (let round = 0; round < 3; round++) {
    const before = batcher.stats().modelCalls;
    const results = await Promise.all(requests.map((request) => batcher.run(request)));
    expectClose(
      results.map(({ logits }) => logits),
      answers.tagger.map(({ logits }) => logits),
      { atol: 1e-4 },
    );
    if (round === 2) expect(batcher.stats().modelCalls - before).toBeLessThanOrEqual(2);
  }
  await expectError(() => tokenizer(model).inputs('x'.repeat(40)), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['41 tokens', 'at most 32'],
  });
});
