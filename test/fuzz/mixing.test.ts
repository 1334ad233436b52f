import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { collectWarnings, times, together } from '../batching/support.js';
import { scriptFile } from '../support/script-file.js';
import { check, runs } from './support.js';

const WIDTH = 6;

// Each keeps every row to itself, and keeps the rows unlike one another.
const ROW_STEPS = [
  'torch.tanh(h)',
  'torch.matmul(h, self.w)',
  'torch.linear(h, self.w, None)',
  'torch.softmax(h, 1)',
  'torch.cumsum(h, 1)',
  'torch.sub(h, torch.mean(h, [1], True))',
  'torch.layer_norm(h, [6])',
  'torch.add_(torch.clone(h), x)',
  'torch.t(torch.matmul(self.w, torch.t(h)))',
  'torch.reshape(torch.flip(torch.reshape(h, [-1, 3]), [1]), [-1, 6])',
  'torch.div(h, torch.add(torch.amax(torch.abs(h), [1], True), 1.))',
  'torch.where(torch.gt(h, 0.), h, torch.mul(x, 0.5))',
  'torch.add(h, torch.mean(self.w, [0]))',
];

// Each lets one row see another.
const MIXERS = [
  'torch.max(h)',
  'torch.mean(h, [0])',
  'torch.std(h)',
  'torch.cumsum(h, 0)',
  'torch.cummax(h, 0)[0]',
  'torch.softmax(h, 0)',
  'torch.sort(h, 0)[0]',
  'torch.matmul(torch.matmul(h, torch.t(h)), h)',
  'torch.roll(h, [1], [0])',
  'torch.flip(h, [0])',
  'torch.select(h, 0, 0)',
  'torch.to(torch.any(torch.gt(h, 50.)), 6)',
  'torch.batch_norm(h, None, None, None, None, True, 0.1, 1., False) if torch.gt(torch.size(h, 0), 1) else h',
];

const floats = (count) =>
  fc
    .array(fc.noBias(fc.integer({ min: -1e6, max: 1e6 })), { minLength: count, maxLength: count })
    .map((all) => all.map((each, index) => Math.sin(each + index)));
const steps = fc.array(fc.constantFrom(...ROW_STEPS), { maxLength: 4 });

test('a program merges unless an operator mixes its rows, though an argmax hides that', async () => {
  collectWarnings();
  const mixer = fc.option(fc.constantFrom(...MIXERS), { freq: 2 });
  const property = fc.asyncProperty(
    steps,
    mixer,
    steps,
    floats(WIDTH ** 2),
    floats(8 * WIDTH),
    async (before, mixing, after, w, x) => {
      const body = [
        'h = x',
        ...before.map((step) => `h = ${step}`),
        // So faint that no label changes.
        ...(mixing ? [`h = torch.add(h, torch.mul(${mixing}, 0.02))`] : []),
        ...after.map((step) => `h = ${step}`),
        'return [torch.argmax(torch.add(torch.mul(h, 1e-3), torch.mul(x, 100.)), 1)]',
      ];
      const model = loadSync(scriptFile(body, { w: { shape: [WIDTH, WIDTH], data: Float32Array.from(w) } }), {
        device: 'cpu',
      });
      const requests = times(8, (index) => [tensor([x.slice(index * WIDTH, (index + 1) * WIDTH)])]);
      const { results, stats } = await together(model, requests);
      const labels = (all) => all.map(([label]) => label.toArray());
      expect(labels(results)).toEqual(labels(requests.map((request) => model.forwardSync(...request))));
      expect(stats.batchSizes).toEqual(mixing ? { 1: 8 } : { 8: 1 });
      await model.dispose();
    },
  );
  await check(property, Math.min(runs, 30_000));
});
