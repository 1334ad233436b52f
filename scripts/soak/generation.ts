import assert from 'node:assert/strict';
import { generator } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { assertAllFreed, assertLevelsOff, modelFile } from './watch.js';

const CALLERS = 24;

/** More callers than places, so the batch never empties. A third of them leave early. */
export async function soakGeneration(): Promise<void> {
  const model = await load(`${modelFile('generate/t5')}2`, { device: 'cpu' });
  const lm = generator(model, { endTokens: [] });
  await assertLevelsOff('generations', 10_000, 32, async (count) => {
    let started = 0;
    const caller = async () => {
      for (let index = started++; index < count; index = started++) {
        const wanted = 1 + (index % 20);
        let made = 0;
        const maxTokens = index % 3 ? wanted : 99;
        for await (const _ of lm.generate('the cat '.repeat(1 + (index % 30)), { maxTokens, temperature: 1 })) {
          if (++made === wanted) break;
        }
        assert.equal(made, wanted);
      }
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
  });
  await lm.close();
  await model.dispose();
  await assertAllFreed();
}
