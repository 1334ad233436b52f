import { test } from 'vitest';
import { classifier } from '../../dist/tasks/index.js';
import { expectClose } from '../helpers/index.js';
import { open, picture, pictureAnswers, refused, rounding, textAnswers } from './support.js';

const { texts, query, sentiment } = textAnswers;

test("a text and a pair get the labels of transformers' pipeline", async () => {
  const { classify } = classifier(await open('sentiment'));
  expectClose(await Promise.all(texts.map((text) => classify(text, { truncate: true }))), sentiment.texts, rounding);
  expectClose(await classify(query, { pair: texts[0], topK: 2 }), sentiment.pair.slice(0, 2), rounding);
  expectClose(await classify(texts[0], { pair: '' }), sentiment.texts[0], rounding);
  await refused(classify(texts.at(-1)), /^The text has \d+ tokens/);
  await refused(classify(picture('photo.jpg')), /reads no pictures/);
});

test("a picture gets the five labels of transformers' pipeline", async () => {
  const { classify } = classifier(await open('vit'));
  for (const [file, labels] of Object.entries(pictureAnswers.vit)) {
    expectClose(await classify(picture(file)), labels, rounding);
  }
  await refused(classify('photo.jpg'), /Read the file first/);
});
