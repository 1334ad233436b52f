import { describe, expect, test } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { times } from '../batching/support.js';
import { modelPath } from '../helpers/index.js';

describe('setAttribute', () => {
  const openModel = () => load(modelPath('batching/adjustable'), { device: 'cpu' });

  test('is a barrier for the calls that wait', async () => {
    const model = await openModel();
    const batcher = model.batcher({ maxDelayMs: 60_000 });
    const before = times(3, (index) => batcher.call([[index, 1]]));
    model.setAttribute('factor', 10);
    const after = times(3, (index) => batcher.call([[index, 1]]));
    await batcher.close();
    const lasts = async (calls) => (await Promise.all(calls)).map(({ scaled }) => scaled.data[1]);
    expect([await lasts(before), await lasts(after)]).toEqual([
      [3, 3, 3],
      [10, 10, 10],
    ]);
    expect(batcher.stats().batchSizes[3]).toBe(2);
  });

  test('reaches weights that were folded, and copies its value', async () => {
    const model = await openModel();
    model.forwardSync([[1, 1]]);
    const weight = tensor([
      [1, 2],
      [3, 4],
    ]);
    model.setAttribute('layer.weight', weight);
    weight.data.fill(0);
    model.setAttribute('layer.bias', [10, 20]);
    model.setAttribute('offset', [0.1, 0.2]);
    model.setAttribute('labels', ['one']);
    const { mapped, scaled } = model.forwardSync([[1, 1]]);
    expect([mapped.toArray(), scaled.toArray()]).toEqual([[[13, 27]], [[3.1, 3.2]]]);
    expect(model.attribute('labels')).toEqual(['one']);
  });

  test('does not make a model stateful', async () => {
    const model = await load(modelPath('batching/hidden'), { device: 'cpu' });
    model.setAttribute('classes.bias', [0, 0, 0, 99]);
    expect([
      model.stateful,
      model
        .method('masked_label')
        .callSync([[1n]])
        .toArray(),
    ]).toEqual([false, [3n]]);
  });

  test.each([
    ['factor', 'ten', /value.*float/],
    ['factr', 1, /no attribute "factr"/],
    ['layer', 1, /no attribute "layer" to set/],
    ['layer.in_features', 1, /is a constant/],
    ['training', true, /evaluation mode/],
  ])('refuses %s = %j', async (path, value, message) => {
    const model = await openModel();
    expect(() => model.setAttribute(path, value)).toThrow(message);
    expect(model.forwardSync([[1, 1]]).scaled.data[0]).toBe(3);
  });
});
