import { expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError } from '../helpers/index.js';
import { answers, computing, loadOnDevice, rounding } from './device.js';

const outOfRange = (id, rows) => ({
  code: 'ERR_TORCH_EXECUTION',
  message: ['index out of range', `id ${id},`, `${rows} rows`],
});

test.each([true, false])(
  'an id out of range fails its own call and spares the device, with optimize: %s',
  async (optimize) => {
    const model = await loadOnDevice('lookup', { optimize });
    for (const id of [4n, -1n]) await expectError(model.forward([0n, id]), outOfRange(id, 4));
    await expectError(model.forward(Int32Array.of(9)), outOfRange(9, 4));
    expect((await model.forward([3n])).shape).toEqual([1, 2]);
  },
);

test('each column is held to its own table', async () => {
  const columns = (await loadOnDevice('lookups')).method('columns');
  await expectError(columns.call({ ids: tensor([[4n, 0n]]) }), outOfRange(4, 4));
  await expectError(
    columns.call({
      ids: tensor([
        [0n, 0n],
        [0n, 100n],
      ]),
    }),
    outOfRange(100, 100),
  );
});

computing.each(['columns', 'clamped'])('ids that fit are let through: %s', async (name) => {
  const method = (await loadOnDevice('lookups')).method(name);
  expectClose(await method.run(answers[name].args), answers[name].result, rounding);
});

computing('in a batch, the others get their answers', async () => {
  const batcher = (await loadOnDevice('lookup')).batcher({ maxDelayMs: 20 });
  const outcomes = await Promise.allSettled([3n, 99n, 0n].map((id) => batcher.call([id])));
  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  expectClose(outcomes[2].value.toArray()[0], answers.lookup.result.toArray()[1]);
});
