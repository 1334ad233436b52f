import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tokenizer } from '../../dist/generate/index.js';
import { Runner } from '../../dist/tasks/common/runner.js';
import { embedderOn } from '../../dist/tasks/embedder.js';
import { embedder } from '../../dist/tasks/index.js';
import { expectClose, expectError } from '../helpers/index.js';
import { open, picture, pictureAnswers, plain, refused, rounding, textAnswers } from './support.js';

const { texts, embedders } = textAnswers;
const truncate = true;

describe.each(Object.keys(embedders))('%s', (name) => {
  test("gives SentenceTransformer.encode's vectors, by default, for each prompt, and shortened", async () => {
    const { embed } = embedder(await open(name));
    const expected = embedders[name];
    expectClose(plain(await embed(texts, { truncate })), plain(expected.plain), rounding);
    expectClose(plain(await embed(texts, { truncate, dimensions: 3 })), plain(expected.three), rounding);
    for (const [prompt, vectors] of Object.entries(expected.prompts)) {
      expectClose(plain(await embed(texts, { truncate, prompt })), plain(vectors), rounding);
    }
  });
});

test("DINOv2 gives the pooled output of transformers' pipeline", async () => {
  const [files, vectors] = [Object.keys(pictureAnswers.dino), Object.values(pictureAnswers.dino).flat()];
  expectClose(plain(await embedder(await open('dino')).embed(files.map(picture))), vectors, rounding);
});

test.each(['clip', 'siglip'])('%s embeds texts and pictures in one list', async (name) => {
  const { pictures, texts: pairs } = pictureAnswers[name];
  const cases = [pairs[0], ...Object.entries(pictures).map(([file, vector]) => [picture(file), vector]), ...pairs];
  const vectors = await embedder(await open(name)).embed(
    cases.map(([input]) => input),
    { truncate },
  );
  expectClose(plain(vectors), plain(cases.map(([, vector]) => vector)), rounding);
});

test("concurrent lists of any length share the model's work, and each text gets the vector of a plain call", async () => {
  const model = await open('dense');
  const runner = new Runner(model);
  const { embed } = embedderOn(runner);
  const lists = fc.array(fc.array(fc.string({ unit: 'grapheme', maxLength: 70 }), { maxLength: 70, size: 'max' }), {
    maxLength: 4,
  });
  const alone = (text) => model.run(tokenizer(model).inputs(text, { truncate }));
  const property = fc.asyncProperty(lists, async (all) => {
    const made = await Promise.all(all.map((list) => embed(list, { truncate })));
    const expected = await Promise.all(all.flat().map(async (text) => (await alone(text)).embedding));
    expectClose(plain(made.flat()), plain(expected), rounding);
  });
  await fc.assert(property, { seed: 1, numRuns: 10 });
  const [{ requests, modelCalls }] = runner.stats();
  expect(modelCalls).toBeLessThan(requests / 4);
});

test('a list is read before the call returns, and each vector has a buffer of its own', async () => {
  const list = texts.slice(0, 3);
  const embedding = embedder(await open('dense')).embed(list);
  list.fill('dog');
  const vectors = await embedding;
  expectClose(plain(vectors), plain(embedders.dense.plain.slice(0, 3)), rounding);
  expect(vectors.map(({ buffer }) => buffer.byteLength)).toEqual([20, 20, 20]);
});

test("the pieces of split fit the model after its longest prompt, and a tokenizer's inputs leave out no token", async () => {
  const model = await open('prompted');
  const pieces = await tokenizer(model).split('a '.repeat(200));
  expect(await embedder(model).embed(pieces.map(({ text }) => text))).toHaveLength(pieces.length);
  expect(tokenizer(model).inputs('a').prompt_length.toArray()).toEqual([0n]);
});

test('bad input is refused by its place, and reaches no other caller', async () => {
  const { embed } = embedder(await open('prompted'));
  const neighbour = embed(texts[0]);
  await refused(
    embed([...Array(40).fill('a'), texts.at(-1)]),
    /^inputs\[40\] has \d+ tokens.* at most 48\. .*truncate/,
  );
  await refused(embed(['a', 'b'.repeat(1_000_001)], { truncate }), /^inputs\[1\] has 1000001 characters/);
  await refused(embed(['a', 7]), /^inputs\[1\]: expected a string/);
  await refused(embed(picture('photo.jpg')), /reads no pictures/);
  await refused(embed('a', { prompt: 'question' }), /options\.prompt.*query.*document/);
  await refused(embed('a', { dimensions: 65 }), /options\.dimensions.*64/);
  await refused(embed('a', { normalize: true }), /"normalize" is not one of/);
  await refused(embedder(await open('dino')).embed('cat.jpg'), /reads no text/);
  await refused(async () => embedder(await open('sentiment')), /exported for text-classification/);
  await refused(() => embedder('model.pt2'), /a Model from load/);
  expectClose(plain(await neighbour), plain([embedders.prompted.plain[0]]), rounding);
  expect(await embed([])).toEqual([]);
});

test('a signal or a failure ends the rest of a list, and a disposed model says so', async () => {
  const model = await open('dense');
  const runner = new Runner(model);
  const [{ embed }, many, leaving] = [embedderOn(runner), Array(20_000).fill('a'), new AbortController()];
  await embed('a');
  const left = embed(many, { signal: leaving.signal });
  leaving.abort('left');
  await expect(left).rejects.toBe('left');
  await refused(embed([texts.at(-1), ...many]), /^inputs\[0\]/);
  await embed('a');
  expect(runner.stats()[0].requests).toBeLessThan(100);
  await model.dispose();
  await expectError(embed('a'), { code: 'ERR_TORCH_DISPOSED' });
});
