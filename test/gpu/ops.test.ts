import { expect } from 'vitest';
import { ops, tensor } from '../../dist/index.js';
import { computing, counting, device, toHost } from './device.js';

computing('an operator runs where its tensors are, and leaves its result there', async () => {
  const x = await tensor([
    [1, 2],
    [3, 4],
  ]).to({ device });
  const sums = await counting({ uploads: 0, downloads: 0 }, () => x.add(x).sum(1));
  expect(sums.device).toBe(device);
  expect((await toHost(sums)).toArray()).toEqual([6, 14]);
  expect(ops.to(x.add([10, 20]), { device: 'cpu' }).toArray()).toEqual([
    [11, 22],
    [13, 24],
  ]);
  expect(ops.zeros([2], { device }).device).toBe(device);
});
