import { describe, expect, test } from 'vitest';
import { sharedRuns, together } from '../batching/support.js';
import { expectClose } from '../helpers/index.js';
import { imageNet, imageOf, loadReal, pythonAnswers } from './support.js';

const tolerance = { atol: 1e-4, rtol: 1e-4 };
const same = (result) => result;

describe.each([
  { name: 'resnet18', pixelOptions: imageNet, toArgs: (image) => [image], toAnswer: same },
  { name: 'detr', pixelOptions: imageNet, toArgs: (image) => [image], toAnswer: same },
  // Scripting makes torchvision's detectors return their losses too.
  { name: 'maskrcnn', pixelOptions: {}, toArgs: (image) => [[image]], toAnswer: ([_losses, [found]]) => found },
  {
    name: 'detectron2_maskrcnn',
    pixelOptions: { scale: 1, order: 'bgr' },
    toArgs: (image) => [[{ image }]],
    toAnswer: ([found]) => found,
  },
])("$name gives Python's answers for photographs", ({ name, pixelOptions, toArgs, toAnswer }) => {
  function photos() {
    return pythonAnswers(name).photos.map(({ pixels, result }) => ({
      args: toArgs(imageOf(pixels, pixelOptions)),
      result,
    }));
  }

  test.each([true, false])('singly, with optimize: %s', async (optimize) => {
    const cases = photos();
    const model = await loadReal(`${name}.pt`, { optimize });
    for (const { args, result } of cases) expectClose(toAnswer(await model.forward(...args)), result, tolerance);
  });

  test('with no state, and with packed convolutions and operators of our own', async () => {
    pythonAnswers(name);
    const model = await loadReal(`${name}.pt`, { device: 'cpu' });
    const changes = Object.fromEntries(
      model
        .method('forward')
        .passes()
        .map((pass) => [pass.name, pass.failure ?? pass.changes]),
    );
    expect(model.stateful).toBe(false);
    expect(Object.values(changes).every(Number.isInteger)).toBe(true);
    expect(changes['own-operators']).toBeGreaterThan(0);
  });

  test('in one group', async () => {
    const cases = photos();
    const requests = cases.map(({ args }) => args);
    const { results, stats, explained } = await together(await loadReal(`${name}.pt`), requests);
    for (const [i, { result }] of cases.entries()) expectClose(toAnswer(results[i]), result, tolerance);
    const [shared, all] = sharedRuns(explained);
    expect([stats.modelCalls, shared / all > 0.8], explained).toEqual([1, true]);
  });
});
