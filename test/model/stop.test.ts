import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { modelPath } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';

const FOREVER = 2 ** 50;
const soon = () => ({ signal: AbortSignal.timeout(30) });
const timedOut = { name: 'TimeoutError' };
/** Adds 1 for as many turns as its largest element says. */
const COUNTING = ['for _0 in range(int(torch.max(x))):', '  x = torch.add(x, 1)'];

// In each of these, the model runs one call at a time. So the last call ends only if the endless one was stopped.
test.each([true, false])('an abort stops a running loop, with optimize: %s', async (optimize) => {
  await using model = await load(modelPath('gpu/tools'), { device: 'cpu', optimize });
  const countUp = model.method('count_up');
  await expect(countUp.run([[0], FOREVER], soon())).rejects.toMatchObject(timedOut);
  expect((await countUp.call([0], 3)).item()).toBe(3);
});

test('a batch stops once all its callers have given up, and not before', async () => {
  await using model = await load(scriptFile([...COUNTING, 'return [x]'], {}), { device: 'cpu' });
  const batcher = model.batcher({ maxDelayMs: 5, verify: false });
  const stuck = await Promise.allSettled([1, 2, 3].map(() => batcher.run([[FOREVER]], soon())));
  expect(stuck.map(({ reason }) => reason.name)).toEqual(Array(3).fill('TimeoutError'));

  const impatient = new AbortController();
  const [left, patient] = [impatient, new AbortController()].map(({ signal }) => batcher.run([[200_000]], { signal }));
  setTimeout(() => impatient.abort(), 15);
  await left.catch(() => {});
  expect((await patient)[0].item()).toBe(400_000);
  expect(batcher.explain()).not.toContain('stopped');
});

test('a stuck request that a check runs is stopped too', async () => {
  await using model = await load(scriptFile([...COUNTING, 'return [x]'], {}), { device: 'cpu' });
  const batcher = model.batcher({ maxDelayMs: 5 });
  await Promise.allSettled([1, 2, 3].map(() => batcher.run([[FOREVER]], soon())));
  expect((await batcher.call([2]))[0].item()).toBe(4);
});

test('a call makes all its writes before it stops', async () => {
  const body = ['self.before = 1', ...COUNTING, 'self.after = 1', 'return [x]'];
  await using model = await load(scriptFile(body, { before: 0, after: 0 }), { device: 'cpu' });
  const controller = new AbortController();
  const call = model.run([[300_000]], { signal: controller.signal });
  setTimeout(() => controller.abort(), 10);
  await call.catch(() => {});
  expect(model.attribute('after')).toBe(model.attribute('before'));
});
