import { expect, test } from 'vitest';
import { releaseCachedMemory, tensor } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { allocatorFigures, answers, computing, device, loadOnDevice, rounding } from './device.js';

computing.each([true, false])("a fork keeps to its caller's stream, with optimize: %s", async (optimize) => {
  const forked = (await loadOnDevice('mlp', { optimize })).method('forked');
  expectClose(await forked.call(...answers.twice.args), answers.twice.result, rounding);
});

test('to() reuses the memory that earlier copies freed', async () => {
  const source = tensor(new Uint8Array(2 ** 24));
  const copy = async () => (await source.to({ device })).dispose();
  releaseCachedMemory();
  await copy();
  const { reserved } = allocatorFigures();
  for (let round = 0; round < 4; round++) await copy();
  expect(allocatorFigures().reserved).toBe(reserved);
});

test("a result on another device than the model's is never kept, since nothing waited for it", async () => {
  const move = (await loadOnDevice('tools', { device: 'cpu' })).method('move');
  expectClose(await move.run([[1, 2], device], { keepOnDevice: true }), tensor([1, 2]));
});
