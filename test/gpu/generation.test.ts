import { expect, test } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { answers, idsFor, read } from '../generate/support.js';
import { computing, counting, deviceCount, isStandIn, kind, loadOnDevice, watchWarnings } from './device.js';

computing.each(['llama', 't5'])("%s generates Python's tokens on the device", async (name) => {
  const lm = generator(await loadOnDevice(`generate/${name}.pt2`));
  expect(await Promise.all(answers[name].map((each) => idsFor(lm, each)))).toEqual(
    answers[name].map(({ tokens }) => tokens),
  );
});

test.skipIf(isStandIn)('a generator says that it has no use for cudaGraphs', async () => {
  const warnings = watchWarnings();
  generator(await loadOnDevice('generate/own.pt2', { cudaGraphs: true }));
  expect(warnings()).toContainEqual(expect.stringMatching(/^TORCH_NOT_CAPTURED: A generator/));
});

computing('each device takes a share of the generations', async ({ skip }) => {
  if (deviceCount < 2) skip();
  const lm = generator(
    await loadOnDevice('generate/own.pt2', { device: undefined, devices: [`${kind}:0`, `${kind}:1`] }),
  );
  const cases = [...answers.own, answers.own[0]];
  expect(await Promise.all(cases.map((each) => idsFor(lm, each)))).toEqual(cases.map(({ tokens }) => tokens));
  expect(Object.keys(lm.stats().batchSizes)).toEqual(['1', '2']);
});

test.runIf(isStandIn)(
  'a step uploads its two small tensors and downloads its logits, and never the cache',
  async () => {
    const lm = generator(await loadOnDevice('generate/own.pt2'));
    await read(lm.generate([3], { maxTokens: 1 }));
    await counting({ uploads: 20, downloads: 10 }, () => read(lm.generate([3], { maxTokens: 10 })));
  },
);
