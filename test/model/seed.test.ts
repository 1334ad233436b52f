import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { load } from '../../dist/index.js';
import { expectClose, expectError, modelPath } from '../helpers/index.js';
import { answers, open } from './sequence/support.js';

test("a seed gives PyTorch's numbers, whatever else runs", async () => {
  const model = await open('dice', { concurrency: 2 });
  const callers = [model, model.batcher(), model.sequence(), model.sequence({ batcher: model.batcher() })];
  const runs = callers.flatMap((caller) =>
    answers.dice.map(async ({ seed, args, result }) => {
      const [, seeded] = await Promise.all([
        model.forward(...args),
        caller.run(args, { seed }),
        model.forward(...args),
      ]);
      expectClose(seeded, result);
    }),
  );
  await Promise.all(runs);
});

test('calls without a seed go on varying after one with a seed', async () => {
  const model = await open('dice');
  const [{ args }] = answers.dice;
  const afterSeed = async () => {
    await model.run(args, { seed: 1 });
    return (await model.forward(...args))[0].toArray();
  };
  expect(await afterSeed()).not.toEqual(await afterSeed());
  for (const seed of [1.5, 2n ** 64n, '1'])
    await expectError(model.run(args, { seed }), { code: 'ERR_TORCH_ARGUMENT' });
});

test('a torch.dtype is given by name, and no other int is', async () => {
  const cast = (await open('dice')).method('cast');
  for (const dtype of ['float64', 'bfloat16', 'int16', 'uint8', 'complex64'])
    expect(cast.callSync([1], dtype, 1).dtype).toBe(dtype);
  expect(cast.callSync([1], 7, 1).dtype).toBe('float64');
  await expectError(cast.call([1], 'float', 1), { code: 'ERR_TORCH_ARGUMENT', path: 'dtype', message: 'float32' });
  await expectError(cast.call([1], null, 'int8'), { code: 'ERR_TORCH_ARGUMENT', path: 'count' });
});

test('load takes an ArrayBuffer', async () => {
  const model = await load(new Uint8Array(readFileSync(modelPath('sequences/dice'))).buffer);
  expect(model.methods).toContain('cast');
  await model.dispose();
});
