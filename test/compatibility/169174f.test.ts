import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { classifier, embedder, reranker, tagger } from '../../dist/tasks/index.js';
import { expectClose, expectError, readAnswers, runNodeWith } from '../helpers/index.js';
import { compileProject, createProject } from '../helpers/typescript-project.js';
import { picture, plain, rounding } from '../tasks/support.js';

const released = join(__dirname, 'released', '169174f');
const answers = readAnswers(join(released, 'answers'));

describe('a program that follows the manual', () => {
  const project = createProject();
  let compiled: object;

  beforeAll(async () => {
    cpSync(join(released, 'program'), project, { recursive: true });
    cpSync(join(released, 'tagger.ts.txt'), join(project, 'tagger.ts'));
    compiled = await compileProject(project);
  });
  afterAll(() => rmSync(project, { recursive: true }));

  test('compiles', () => expect(compiled).toMatchObject({ code: 0, stdout: '' }));

  test.each(['models', 'tensors', 'generate', 'serve', 'commands'])('runs its %s', async (part) => {
    const { code, signal, stderr } = await runNodeWith([join(project, `${part}.mjs`), released], { timeout: 110_000 });
    expect({ code, signal }, stderr).toEqual({ code: 0, signal: null });
  });
});

test.each(['llama', 't5', 'bart', 'own'])('%s.pt2 generates the tokens that Python does', async (name) => {
  await using model = await load(join(released, `${name}.pt2`));
  await using lm = generator(model, { promptChunk: 8, ...(name === 'own' && { contextLength: 25 }) });
  const generated = answers[name].map(async ({ prompt, tokens }) => {
    const ids: number[] = [];
    for await (const { id } of lm.generate(prompt, { maxTokens: tokens.length })) ids.push(id);
    return { prompt, tokens: ids };
  });
  expect(await Promise.all(generated)).toEqual(answers[name]);
});

test.each([true, 'results'])("tagger.pt2 gives transformers' logits in a batch, with verify: %s", async (verify) => {
  await using model = await load(join(released, 'tagger.pt2'));
  const requests = answers.tagger.map(({ text, pair }) => tokenizer(model).inputs(text, { pair: pair ?? undefined }));
  const results = await model.batch(requests, { verify });
  expectClose(
    results.map(({ logits }) => logits),
    answers.tagger.map(({ logits }) => logits),
    { atol: 1e-4 },
  );
});

describe('files from export do the tasks that they have the data for', () => {
  const expected = readAnswers(join(released, 'tasks', 'answers'));
  const open = (name: string) => load(join(released, 'tasks', `${name}.pt2`));
  const exportAgain = { code: 'ERR_TORCH_MODEL_FILE', message: /Export the model again/ };

  test('an embedder, without prompts', async () => {
    await using model = await open('embedder');
    expectClose(plain(await embedder(model).embed(expected.text)), [expected.embedder], rounding);
    await expectError(embedder(model).embed(expected.text, { prompt: 'query' }), exportAgain);
  });

  test.each([
    ['sentiment', expected.text],
    ['vit', picture('photo.jpg')],
  ])('the classifier %s', async (name, input) => {
    await using model = await open(name);
    expectClose(await classifier(model).classify(input), expected[name], rounding);
  });

  test('a tagger', async () => {
    await using model = await load(join(released, 'tagger.pt2'));
    const [{ text, logits }] = answers.tagger;
    const labels = logits
      .argmax(-1)
      .toArray()[0]
      .slice(0, -1)
      .map((index) => ['O', 'ANIMAL', 'PLACE'][index]);
    const kinds = labels.filter((label, index) => label !== 'O' && label !== labels[index - 1]);
    expect((await tagger(model).entities(text)).map(({ label }) => label)).toEqual(kinds);
  });

  test('not a reranker whose sigmoid is unknown, nor an EfficientNet, whose record was wrong', async () => {
    await using unsure = await open('reranker');
    await expectError(() => reranker(unsure), exportAgain);
    await using wrong = await open('efficientnet');
    await expectError(classifier(wrong).classify(picture('photo.jpg')), exportAgain);
  });
});
