import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { load, loadSync, type Tensor } from '../../dist/index.js';
import { assertAllFreed, assertLevelsOff, modelFile } from './watch.js';

/** Loads in every way, from good and damaged files, and disposes with a call pending. */
export async function soakLoads(): Promise<void> {
  const file = modelFile('batching/signatures');
  const bytes = readFileSync(file);
  const damaged = Buffer.from(bytes).fill(0, 100, bytes.length >> 1);
  await assertLevelsOff('load and dispose cycles', 1000, 8, async (count) => {
    for (let cycle = 0; cycle < count; cycle++) {
      const options = { device: 'cpu', optimize: cycle % 5 > 0 };
      const model = await (cycle % 2 ? load : loadSync)(cycle % 3 ? file : bytes, options);
      const pending = model.method<unknown[], Tensor>('options').call([cycle], null, 2);
      await model.dispose();
      assert.equal((await pending).item(), 2 * cycle);
      if (cycle % 10 === 0) await assert.rejects(load(damaged), { code: 'ERR_TORCH_MODEL_FILE' });
    }
  });
  await assertAllFreed();
}

/** Drops results of 1 MiB without `dispose()`. They add up to 10 GiB. */
export async function soakLargeResults(style: 'sync' | 'awaited'): Promise<void> {
  const model = await load(modelFile('values/tensors'), { device: 'cpu' });
  const marked = model.method<[number], Tensor>('marked_bytes');
  const check = ({ data }: Tensor, length: number) =>
    assert.deepEqual([data.length, data[0], data.at(-1)], [length, 1, 2]);
  const stages = {
    sync(count: number): undefined {
      for (let extra = 0; extra < count; extra++) check(marked.callSync(2 ** 20 + extra), 2 ** 20 + extra);
    },
    async awaited(count: number) {
      for (let extra = 0; extra < count; extra++) check(await marked.call(2 ** 20 + extra), 2 ** 20 + extra);
    },
  };
  // V8 collects after about 64 MiB of outside memory, so samples swing by that much.
  await assertLevelsOff(`${style} results of 1 MiB`, 10_000, 128, stages[style]);
  await model.dispose();
  await assertAllFreed();
}
