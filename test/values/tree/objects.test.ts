import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError, modelPath } from '../../helpers/index.js';

const model = loadSync(modelPath('values/objects'));
const call = (name, ...args) => model.method(name).call(...args);

describe('a class instance', () => {
  test('shows its fields', async () => {
    const tally = await model.forward('apples', [1, 2]);
    expect([tally.name, tally.count, tally.total.toArray()]).toEqual(['apples', 0, [1, 2]]);
    expect(inspect(tally)).toMatch(/Tally/);
  });

  test('has its methods, with their defaults', async () => {
    const tally = await model.forward('apples', [1, 2]);
    expect(await tally.add([1, 1])).toBe(1);
    expect(await tally.add([1, 1], 10)).toBe(11);
    expectClose(await tally.get_fields(), { apples: tensor([12, 13]) }, exact);
    await expectError(() => tally.add('one'), { code: 'ERR_TORCH_ARGUMENT', path: 'x' });
  });

  test('goes back into the model that returned it', async () => {
    expect((await call('total', await model.forward('a', [3]))).toArray()).toEqual([3]);
  });

  test('is converted inside containers', async () => {
    const { labels } = await call('labels', ['a', 'b']);
    expect(labels.map(({ text }) => text)).toEqual(['a', 'b']);
  });

  test('is refused if it is a look-alike, of another class, or from another model', async () => {
    const lookAlike = { name: 'a', total: tensor([1]), count: 0 };
    const [label] = (await call('labels', ['a'])).labels;
    const foreign = await loadSync(modelPath('values/objects')).forward('a', [1]);
    for (const value of [lookAlike, label, foreign]) {
      await expectError(call('total', value), { code: 'ERR_TORCH_ARGUMENT', path: 'tally', message: ['Tally'] });
    }
  });

  test('outlives its model, like any other result', async () => {
    const brief = loadSync(modelPath('values/objects'));
    const tally = await brief.forward('a', [1]);
    const twin = await brief.forward('a', [1]);
    const before = twin.add([1]);
    await brief.dispose();
    expect(tally.add([1])).toEqual(before);
    expect({ ...tally }).toEqual({ ...twin });
  });
});

describe('a Future', () => {
  test('is awaited, at any depth', async () => {
    expectClose(await call('later', [1, 2]), tensor([2, 4]), exact);
    expectClose(model.method('each_later').callSync([[1], [2]]), [tensor([2]), tensor([4])], exact);
  });

  test.each(['later', 'waited'])('that fails rejects %s', async (name) => {
    await expectError(call(name, [-1]), { code: 'ERR_TORCH_EXECUTION', message: ['negative input'] });
  });
});
