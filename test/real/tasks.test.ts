// Pretrained models, from the export command to an answer for raw input, beside what a Python user would run.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tokenizer } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { classifier, detector, embedder, reranker, tagger } from '../../dist/tasks/index.js';
import { exportedFile } from '../../scripts/real.js';
import { expectClose, root } from '../helpers/index.js';
import { plain } from '../tasks/support.js';
import { pythonAnswers } from './support.js';

const answers = pythonAnswers('tasks');
const { texts } = answers;
const photos = ['cat', 'coffee'].map((name) => readFileSync(join(root, 'examples', 'photos', `${name}.jpg`)));
const rounding = { atol: 1e-4, rtol: 1e-4 };

async function exported(name: string, environment = 'cpu') {
  const model = await load(exportedFile(name, environment), { device: 'cpu' });
  onTestFinished(() => model.dispose());
  return model;
}

test.each(Object.keys(answers.tokens))("%s gives transformers' ids and text for awkward texts", async (name) => {
  const texter = tokenizer(await exported(name));
  expect(texts.map((text) => [texter.encode(text), texter.decode(texter.encode(text))])).toEqual(answers.tokens[name]);
});

test.each(Object.keys(answers.embeddings))("%s gives sentence-transformers' embeddings", async (name) => {
  expectClose(plain(await embedder(await exported(name)).embed(texts)), answers.embeddings[name], rounding);
});

test("a reranker gives CrossEncoder's scores", async () => {
  const ranked = await reranker(await exported('cross-encoder/ms-marco-MiniLM-L6-v2')).rerank(
    'Who wrote notes?',
    texts,
  );
  expectClose(
    ranked.sort((a, b) => a.index - b.index).map(({ score }) => score),
    answers.reranker,
    rounding,
  );
});

test("a text classifier gives the pipeline's labels", async () => {
  const { classify } = classifier(await exported('distilbert/distilbert-base-uncased-finetuned-sst-2-english'));
  expectClose(await Promise.all(texts.map((text) => classify(text))), answers.sentiment, rounding);
});

test("a tagger gives the pipeline's entities, and finds each name in a text of many windows", async () => {
  const { entities } = tagger(await exported('dslim/bert-base-NER'));
  const found = await Promise.all(texts.map((text) => entities(text)));
  const withoutPlaces = found.map((all) => all.map(({ label, score, text }) => ({ label, score, text })));
  expectClose(withoutPlaces, answers.entities, rounding);
  const long = 'That year 🙂 Mary Johnson moved to Berlin, where it rained for weeks. '.repeat(120);
  expect((await entities(long)).map(({ text }) => text)).toEqual(Array(120).fill(['Mary Johnson', 'Berlin']).flat());
});

test.each(Object.keys(answers.labels))("%s gives the pipeline's labels for a JPEG", async (name) => {
  const { classify } = classifier(await exported(name));
  expectClose(await Promise.all(photos.map((photo) => classify(photo))), answers.labels[name], rounding);
});

test("a model of timm gives timm's scores", async () => {
  const { classify } = classifier(await exported('timm/resnet18.a1_in1k', 'vision'));
  const labels = await Promise.all(photos.map((photo) => classify(photo)));
  expectClose(
    labels.map((best) => best.map(({ score }) => score)),
    answers.timm,
    rounding,
  );
});

test("DINOv2 and SigLIP give transformers' embeddings", async () => {
  expectClose(
    plain(await embedder(await exported('facebook/dinov2-small')).embed(photos)),
    answers.dinov2.flat(),
    rounding,
  );
  const { embed } = embedder(await exported('google/siglip-base-patch16-224'));
  expectClose(plain(await embed([...photos, ...texts], { truncate: true })), plain(answers.siglip), rounding);
});

test("DETR gives the pipeline's objects", async () => {
  const { detect } = detector(await exported('facebook/detr-resnet-50', 'vision'));
  const expected = answers.detr.map((objects) => objects.map(({ label, score, box }) => ({ label, score, box })));
  expectClose(await Promise.all(photos.map((photo) => detect(photo))), expected, rounding);
});
