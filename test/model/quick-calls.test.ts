// Which thread runs a quick call depends on timing. These tests must pass on either thread.
import { expect, test } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { expectError } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';

async function warmedUp() {
  const model = await load(scriptFile(['return [torch.add(torch.view(x, [2]), 1)]'], {}), { device: 'cpu' });
  for (let call = 0; call < 500; call++) expect((await model.forward([call, 0]))[0].toArray()).toEqual([call + 1, 1]);
  return model;
}

test('a loop of awaited calls lets timers in', async () => {
  const model = await warmedUp();
  let fired = false;
  setTimeout(() => {
    fired = true;
  }, 5);
  for (let call = 0; call < 1_000_000 && !fired; call++) await model.forward([1, 2]);
  expect(fired).toBe(true);
});

test('a failure rejects, calls made together settle in order, and a disposed model refuses calls', async () => {
  const model = await warmedUp();
  const order = [];
  await Promise.all([0, 1, 2, 3].map((call) => model.forward([call, 0]).then(([sum]) => order.push(sum.data[0]))));
  expect(order).toEqual([1, 2, 3, 4]);
  await expectError(model.forward(tensor([1, 2, 3])), { code: 'ERR_TORCH_EXECUTION', message: ['shape'] });
  await model.dispose();
  await expectError(model.forward([1, 2]), { code: 'ERR_TORCH_DISPOSED' });
});
