import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { generator, tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { expectClose, readAnswers, runNodeWith } from '../helpers/index.js';
import { compileProject, createProject } from '../helpers/typescript-project.js';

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
