import assert from 'node:assert/strict';
import { load, type Tensor } from '../../dist/index.js';
import { assertAllFreed, assertLevelsOff, modelFile } from './watch.js';

const AT_ONCE = 100;

/** Short streams through one batcher. Half are disposed, and the rest left to the collector. */
export async function soakSequences(): Promise<void> {
  const model = await load<[number[][]], [Tensor, Tensor]>(modelFile('sequences/fussy'), { device: 'cpu' });
  const batcher = model.batcher();
  const stream = async (index: number) => {
    const caller = model.sequence({ batcher });
    const value = index % 40;
    await caller.forward([[value, 0, 0, 0]]);
    const [total] = await (index % 3 ? caller : caller.fork()).forward([[value, 0, 0, 0]]);
    assert.equal(total.data[0], 2 * value);
    if (index % 2) await caller.dispose();
  };
  await assertLevelsOff('sequences', 100_000, 32, async (count) => {
    for (let made = 0; made < count; made += AT_ONCE) {
      await Promise.all(Array.from({ length: AT_ONCE }, (_, index) => stream(index)));
    }
  });
  await model.dispose();
  await assertAllFreed();
}
