import { expect, test } from 'vitest';
import { detector } from '../../dist/tasks/index.js';
import { expectClose } from '../helpers/index.js';
import { open, picture, pictureAnswers, refused, rounding } from './support.js';

test("pictures of unlike shapes, together, get the objects and boxes of transformers' pipeline", async () => {
  const { detect } = detector(await open('detr'));
  const cases = Object.entries(pictureAnswers.detr);
  const found = await Promise.all(cases.map(([file]) => detect(picture(file), { threshold: 0 })));
  const expected = cases.map(([, objects]) => objects.map(({ label, score, box }) => ({ label, score, box })));
  expectClose(found, expected, rounding);

  const scores = expected[0].map(({ score }) => score);
  const threshold = (Math.min(...scores) + Math.max(...scores)) / 2;
  const above = expected[0].filter(({ score }) => score > threshold);
  expect(above.length).toBeLessThan(scores.length);
  expectClose(await detect(picture(cases[0][0]), { threshold }), above, rounding);
  await refused(detect(picture('photo.jpg'), { threshold: 50 }), /options\.threshold/);
});
