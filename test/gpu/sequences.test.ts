import { expect, test } from 'vitest';
import { expectClose } from '../helpers/index.js';
import { answers, chunk, decoderCarry, zeros } from '../model/sequence/support.js';
import { computing, counting, loadOnDevice, rounding } from './device.js';

computing.each(['clock', 'fussy', 'window'])("sequences of %s give PyTorch's stream, merged or not", async (name) => {
  const model = await loadOnDevice(`sequences/${name}`);
  const batcher = model.batcher();
  await Promise.all(
    [undefined, batcher, batcher, batcher].map(async (each) => {
      const caller = model.sequence({ batcher: each });
      for (const { args, result } of answers[name]) expectClose(await caller.forward(...args), result, rounding);
    }),
  );
});

test('what is carried never leaves the device', async () => {
  const model = await loadOnDevice('sequences/decoder');
  const caller = model.sequence({ carry: decoderCarry() });
  const [first] = await model.forward({ keys: zeros(1, 0, 4), x: chunk(0, 0) }, [[1, 2, 3, 4]], 0);
  const [second] = await model.forward({ keys: first.keys, x: chunk(0, 1) }, [[1, 2, 3, 4]], 1);
  await caller.forward({ x: chunk(0, 0) });
  const [{ y }] = await counting({ uploads: 1, downloads: 1 }, () => caller.forward({ x: chunk(0, 1) }));
  expectClose(y, second.y, rounding);
  expect(caller.attribute('training')).toBe(false);
});
