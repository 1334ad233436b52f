import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Detokenizer } from '../../dist/generate/detokenizer.js';
import { tokenizer } from '../../dist/generate/index.js';
import { runNode } from '../helpers/index.js';
import { open, refused, textAnswers } from '../tasks/support.js';

const { cases, emptyPair } = textAnswers.tokens;

test("awkward texts get transformers' ids, with and without waiting, and decode with its clean-up of spaces", async () => {
  const texts = tokenizer(await open('sentiment'));
  const encoded = await texts.encodeAll(
    cases.map(({ text }) => text),
    {},
  );
  for (const [index, { text, ids, decoded }] of cases.entries()) {
    expect([texts.encode(text), encoded[index].ids, texts.decode(ids)]).toEqual([ids, ids, decoded]);
  }
  expect(Array.from(texts.inputs(textAnswers.query, { pair: '' }).input_ids.data, Number)).toEqual(emptyPair);
});

test('streamed pieces add up to the cleaned text of all the tokens', async () => {
  const texts = tokenizer(await open('sentiment'));
  const pieces = texts.encode("a ' s n t m ve re . , dos don").slice(1, -1);
  const property = fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 14 }), (ids) => {
    const detokenizer = new Detokenizer({ decode: (some) => texts.decodeVerbatim(some), cleansUpSpaces: true }, [], []);
    const tokens = [...ids.flatMap((id) => detokenizer.add({ id, text: '' }).tokens), ...detokenizer.finish().tokens];
    expect(tokens.map(({ text }) => text).join('')).toBe(texts.decode(ids));
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test.each(['sentiment', 'gemma'])('the pieces that %s splits a text into cover it, and each fits', async (name) => {
  const texts = tokenizer(await open(name));
  const word = fc.oneof(
    fc.constantFrom('the ', 'cats ', '. ', '\n\n', 'barned', '🙂'),
    fc.string({ unit: 'grapheme' }),
  );
  const anyText = fc.array(word, { maxLength: 60, size: 'max' }).map((words) => `a${words.join('')}`);
  const sizes = [fc.integer({ min: 16, max: 48 }), fc.nat(8)] as const;
  const property = fc.asyncProperty(anyText, ...sizes, async (text, maxTokens, overlap) => {
    const pieces = await texts.split(text, { maxTokens, overlap });
    expect([pieces[0].start, pieces.at(-1).end]).toEqual([0, text.length]);
    for (const [index, piece] of pieces.entries()) {
      expect([piece.text, piece.text.isWellFormed()]).toEqual([text.slice(piece.start, piece.end), true]);
      expect(texts.encode(piece.text).length).toBeLessThanOrEqual(maxTokens);
      const repeated = (pieces[index - 1]?.end ?? 0) - piece.start;
      if (overlap === 0) expect(repeated).toBe(0);
      expect(repeated).toBeGreaterThanOrEqual(0);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test.each(['sentiment', 'gemma'])('for %s, a text of several sections has the tokens of the whole', async (name) => {
  const texts = tokenizer(await open(name));
  const text = `${' '.repeat(70_000)}${'🙂 The cats  ran,\n東京. '.repeat(8000)}`;
  const { ids, before, after, starts } = await texts.locate(text);
  expect([...before, ...ids, ...after].join()).toBe(texts.encode(text).join());
  expect(starts.at(-1)).toBeGreaterThan(text.length - 3);
});

test('split prefers the end of a sentence, and repeats whole words', async () => {
  const texts = tokenizer(await open('sentiment'));
  const split = async (options) =>
    (await texts.split('the cat sat on the mat. the dog ran to the barn.', options)).map(({ text }) => text);
  expect(await split({ maxTokens: 11 })).toEqual(['the cat sat on the mat. ', 'the dog ran to the barn.']);
  expect(await split({ maxTokens: 11, overlap: 2 })).toEqual([
    'the cat sat on the mat. ',
    'mat. the dog ran to the barn.',
  ]);
  expect(await texts.split('')).toEqual([]);
  await refused(split({ maxTokens: 5, overlap: 3 }), /more than the overlap of 3 and the 2 special tokens/);
});

test('the event loop turns while a long prompt is tokenised, and the thread does not keep the process alive', async () => {
  const { stdout, code } = await runNode(`
    const { generator } = process.getBuiltinModule('node:module').createRequire(modelPath('x'))('libtorch-node/generate');
    const generation = generator(await torch.load(modelPath('generate/llama.pt2'))).generate('the cat '.repeat(1500));
    setImmediate(() => console.log('turned'));
    await generation.next().catch((error) => console.log(error.message));`);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^turned\nThe prompt has \d+ tokens/)]);
});
