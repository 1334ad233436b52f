import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { modelPath } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';

const FOREVER = 2 ** 50;
const soon = () => ({ signal: AbortSignal.timeout(30) });
const timedOut = { name: 'TimeoutError' };
/** Adds 1 to x as many times as its largest element says. */
const COUNTING = ['for _0 in range(int(torch.max(x))):', '  x = torch.add(x, 1)'];

// In these tests the model runs one call at a time, so the last call ends only if the endless one was stopped.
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
  const batcher = model.batcher({ maxDelayMs: 60_000, maxBatchSize: 3, verify: 'results' });
  const controller = new AbortController();
  const stuck = Promise.allSettled([1, 2, 3].map(() => batcher.run([[FOREVER]], { signal: controller.signal })));
  expect(batcher.stats().queued).toBe(0);
  setTimeout(() => controller.abort(), 30);
  await stuck;
  await batcher.close();
  expect((await model.forward([2]))[0].item()).toBe(4);
});

test('a call makes all its writes before it stops', async () => {
  const body = ['self.before = 1', ...COUNTING, 'self.after = 1', 'return [x]'];
  await using model = await load(scriptFile(body, { before: 0, after: 0 }), { device: 'cpu' });
  // An abort that comes before the call starts proves nothing, and one that comes after it ends does not reject.
  const wasAbortedWhileRunning = async () => {
    for (const name of ['before', 'after']) model.setAttribute(name, 0);
    const [outcome] = await Promise.allSettled([model.run([[300_000]], { signal: AbortSignal.timeout(10) })]);
    return outcome.status === 'rejected' && model.attribute('before') === 1;
  };
  await expect.poll(wasAbortedWhileRunning, { timeout: 20_000 }).toBe(true);
  expect(model.attribute('after')).toBe(1);
});

test('whenIdle waits for earlier calls, and resolves even once the model is disposed', async () => {
  const model = await load(scriptFile([...COUNTING, 'return [x]'], {}), { device: 'cpu' });
  const order = [];
  const call = model.forward([100_000]).then(() => order.push('call'));
  await Promise.all([model.whenIdle().then(() => order.push('idle')), call]);
  expect(order).toEqual(['call', 'idle']);

  const disposal = model.dispose();
  await Promise.all([model.whenIdle(), disposal]);
  await model.whenIdle();
});
