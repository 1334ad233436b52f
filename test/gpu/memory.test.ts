import { expect, test } from 'vitest';
import { memory, releaseCachedMemory } from '../../dist/index.js';
import { allocatorFigures, inChild, loadOnDevice } from './device.js';

const SIZE = 2 ** 25;

test('memory() follows a device tensor, and the cache can be released', async () => {
  const blank = (await loadOnDevice('tools')).method('blank');
  releaseCachedMemory();
  const before = allocatorFigures();
  const kept = await blank.run([[0], SIZE], { keepOnDevice: true });
  expect([memory().deviceBytes, allocatorFigures().allocated]).toEqual([SIZE, before.allocated + SIZE]);
  kept.dispose();
  expect([memory().deviceBytes, allocatorFigures().allocated]).toEqual([0, before.allocated]);
  expect(allocatorFigures().reserved).toBeGreaterThanOrEqual(before.reserved + SIZE);
  releaseCachedMemory();
  expect(allocatorFigures()).toEqual(before);
});

test('disposing of a model frees its weights', async () => {
  await loadOnDevice('tools');
  const before = allocatorFigures().allocated;
  const model = await loadOnDevice('lookup');
  expect(allocatorFigures().allocated).toBeGreaterThan(before);
  await model.dispose();
  expect(allocatorFigures().allocated).toBe(before);
});

test('dropped tensors are freed as more are made, without dispose() or gc()', async () => {
  const most = await inChild(`
    const blank = (await open('tools')).method('blank');
    let most = 0;
    for (let round = 0; round < 200; round++) {
      await blank.run([[0], ${SIZE}], { keepOnDevice: true });
      most = Math.max(most, torch.memory().deviceBytes);
    }
    return most;`);
  expect(most).toBeGreaterThanOrEqual(SIZE);
  expect(most).toBeLessThan(16 * SIZE);
});
