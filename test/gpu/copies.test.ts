// The `devices` option. With one GPU, both copies are on it.
import { expect, test } from 'vitest';
import { memory, tensor } from '../../dist/index.js';
import { expectClose, expectError } from '../helpers/index.js';
import { answers, computing, device, deviceCount, kind, loadOnDevice, rounding, rowsOf } from './device.js';

const devices = [device, `${kind}:${deviceCount - 1}`];
const spread = (name, options = {}) => loadOnDevice(name, { device: undefined, devices, ...options });
const keep = { keepOnDevice: true };

test('each call goes to the least busy copy', async () => {
  const model = await spread('tools');
  expect([model.device, model.devices]).toEqual([device, devices]);
  const echo = model.method('echo');
  const results = await Promise.all([1, 2, 3, 4].map((value) => echo.run([[value]], keep)));
  expect(results.map((each) => each.device)).toEqual([...devices, ...devices]);
  expect((await echo.call(results[1])).item()).toBe(2);
});

computing('a batcher keeps every copy busy', async () => {
  const model = await spread('mlp');
  const batcher = model.batcher({ maxBatchSize: 4 });
  const rows = rowsOf(answers.mlp.args[0]);
  const round = () => Promise.all(rows.map((row) => batcher.call(row)));
  await round();
  await new Promise(setImmediate);
  const running = round();
  expect(batcher.stats().queued).toBe(rows.length - 2);
  expectClose(await running, rowsOf(answers.mlp.result), rounding);
  expect(batcher.stats().modelCalls).toBeLessThan(batcher.stats().requests);
});

computing("the model's own state is one, and a new attribute reaches every copy", async () => {
  const total = await spread('total');
  const totals = await Promise.all([1, 2, 3].map(() => total.forward([1, 2])));
  expect(totals.map(({ data }) => data[1])).toEqual([2, 4, 6]);

  const mlp = await spread('mlp');
  mlp.setAttribute('shift', [100, 100, 100, 100]);
  const results = await Promise.all([1, 2].map(() => mlp.run(answers.mlp.args)));
  for (const { data } of results) expect(data[0]).toBeGreaterThan(90);
});

computing('an object comes back to the copy that made it, and disposal frees them all', async () => {
  const before = memory().models;
  const model = await spread('values/objects');
  const tally = await model.forward('visits', [1]);
  const totals = await Promise.all([1, 2].map(() => model.method('total').call(tally)));
  expectClose(totals, [tensor([1]), tensor([1])]);
  await model.dispose();
  expect(memory().models).toBe(before);
});

test('a list that cannot be used is refused, and leaves nothing loaded', async () => {
  const before = memory().models;
  await expectError(spread('mlp', { devices: [device, `${kind}:99`] }), { code: 'ERR_TORCH_DEVICE' });
  for (const options of [{ devices: [] }, { devices: ['auto'] }, { device }]) {
    await expectError(spread('mlp', options), { code: 'ERR_TORCH_ARGUMENT', message: 'options.devices' });
  }
  expect(memory().models).toBe(before);
});

computing('new sequences take turns among the copies, and keep their state there', async () => {
  const model = await spread('total');
  const batcher = model.batcher();
  const callers = [1, 2, 3, 4].map(() => model.sequence({ batcher }));
  for (const steps of [1, 2, 3]) {
    const totals = await Promise.all(callers.map((caller, index) => caller.forward([index, 1])));
    expect(totals.map((each) => each.toArray())).toEqual(callers.map((_, index) => [index * steps, steps]));
  }
  const places = await Promise.all([1, 2, 3].map(() => model.sequence().run([[0, 0]], keep)));
  expect(places.map((each) => each.device)).toEqual([...devices, device]);
});
