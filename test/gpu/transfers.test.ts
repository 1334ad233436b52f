import { describe, expect, test } from 'vitest';
import { releaseCachedMemory, tensor } from '../../dist/index.js';
import { DTYPES } from '../../dist/values/tensor/dtypes.js';
import { exact, expectClose, expectError } from '../helpers/index.js';
import {
  answers,
  computing,
  counting,
  device,
  deviceCount,
  isStandIn,
  kind,
  loadOnDevice,
  rounding,
  toHost,
} from './device.js';

const { args, result } = answers.mlp;
const keep = { keepOnDevice: true };
const ramp = (length) => tensor(Float32Array.from({ length }, (_, index) => index));

computing("each leaf goes up and down once, through pinned memory on the lane's stream", async () => {
  const model = await loadOnDevice('tools');
  const counts = { uploads: 2, downloads: 2, blockingCopies: 0, streams: 1, defaultStreams: 0, pinnedBlocks: 0 };
  const large = ramp(300_000);
  const sums = await counting(counts, () =>
    model.forward({ small: tensor([1n, 2n]), large }).finally(releaseCachedMemory),
  );
  expectClose(sums, { small: tensor([2n, 4n]), large: tensor(large.data.map((value) => value * 2)) }, exact);
});

computing('results that were not asked for stay where they are', async () => {
  const model = await loadOnDevice('tools');
  const sums = await counting({ downloads: 1 }, () => model.run([{ a: [1], b: [2] }], { outputs: ['result.b'] }));
  expectClose(sums, { a: null, b: tensor([4]) });
});

computing('concurrent calls have a stream each', async () => {
  const countUp = (await loadOnDevice('tools', { concurrency: 2 })).method('count_up');
  const calls = () => Promise.all([0, 1, 2, 3].map((start) => countUp.call([start], 10_000)));
  const totals = await counting({ streams: 2, defaultStreams: 0 }, calls);
  expect(totals.map((total) => total.item())).toEqual([10_000, 10_001, 10_002, 10_003]);
});

test.each(DTYPES)('%s makes the round trip', async (dtype) => {
  const original = await tensor([0, 1, 2, 100]).to({ dtype });
  const moved = await original.to({ device: kind });
  expect([moved.device, moved.dtype, moved.shape]).toEqual([device, dtype, [4]]);
  expectClose(await toHost(moved), original, exact);
});

test.each([[[]], [[0]], [[0, 3]]])('shape %j makes the round trip', async (shape) => {
  const echo = (await loadOnDevice('tools')).method('echo');
  const original = tensor(shape.length === 0 ? [7] : [], shape);
  expectClose(await echo.call(original), original);
  expectClose(await toHost(await echo.run([original], keep)), original);
});

computing('views come back dense, whether they are kept or not', async () => {
  const views = (await loadOnDevice('tools')).method('views');
  const matrix = tensor([0, 1, 2, 3, 4, 5], [2, 3]);
  const expected = [tensor([1, 4]), tensor([0, 3, 1, 4, 2, 5], [3, 2])];
  expectClose(await views.call(matrix), expected);
  expectClose(await Promise.all((await views.run([matrix], keep)).map(toHost)), expected);
});

computing('one model feeds another, on another stream, with no trip to the host', async () => {
  const [first, second] = [await loadOnDevice('mlp'), await loadOnDevice('mlp')];
  const middle = await counting({ uploads: 1, downloads: 0 }, () => first.run(args, keep));
  expect([middle.device, middle.shape]).toEqual([device, [8, 4]]);
  await expectError(() => middle.data, { code: 'ERR_TORCH_DEVICE', message: ["to({ device: 'cpu' })"] });
  const last = await counting({ uploads: 0, downloads: 1 }, () => second.forward(middle));
  expectClose(last, answers.twice.result, rounding);
});

computing.each(['cpu', `${kind}:${deviceCount - 1}`])('a device tensor feeds a model on %s', async (other) => {
  const middle = await (await loadOnDevice('mlp')).run(args, keep);
  const second = await loadOnDevice('mlp', { device: other });
  expectClose(await second.forward(middle), answers.twice.result, rounding);
  const moved = await middle.to({ device: other });
  expect(moved.device).toBe(other);
  expectClose(await toHost(moved), result, rounding);
});

computing('to() casts on the device', async () => {
  const moved = await tensor([1.5, -2.5]).to({ device });
  const whole = await counting({ uploads: 0, downloads: 0 }, () => moved.to({ dtype: 'int32' }));
  expect(whole.device).toBe(device);
  expectClose(await whole.to({ device: 'cpu', dtype: 'float64' }), tensor([1, -2], [2], 'float64'));
});

computing('a model never changes a device tensor, which may be disposed of once the call is made', async () => {
  const overwrite = (await loadOnDevice('tools')).method('overwrite');
  const moved = await tensor([1, 2]).to({ device });
  const calls = [overwrite.call(moved), overwrite.call(moved)];
  moved.dispose();
  expectClose(await Promise.all(calls), [tensor([2, 3]), tensor([2, 3])]);
  await expectError(overwrite.call(moved), { code: 'ERR_TORCH_DISPOSED' });
});

// LibTorch pins memory only for a device that it knows by name.
describe.skipIf(isStandIn)('a result that the model has only begun to copy to the host', () => {
  const matrix = (first, rows = 2) =>
    tensor(
      Float32Array.from({ length: 2 * rows }, (_, index) => first + index),
      [rows, 2],
    );

  test.each([2, 300_000])("is its own caller's, at %i rows", async (rows) => {
    const hasty = (await loadOnDevice('copies')).method('hasty');
    for (const first of [1, 10, 100])
      expect((await hasty.call(matrix(first, rows))).data.at(-1)).toBe(first + 2 * rows - 1);
  });

  test('is so as a view, in an object and in the state of a sequence', async () => {
    const model = await loadOnDevice('copies');
    for (const first of [1, 10]) {
      const [turned, row] = await model.method('hasty_views').call(matrix(first));
      expect([turned.data[1], row.data[1]]).toEqual([first + 2, first + 1]);
      expectClose((await model.method('hasty_object').call(matrix(first))).x, matrix(first), exact);
      await using caller = model.sequence({ carry: { rows: { from: 'result[1]', initial: matrix(first) } } });
      await caller.method('hasty_views').call();
      expect((await caller.method('hasty_views').call())[0].toArray()).toEqual([first, first + 1]);
    }
  });
});

test('a large input may be changed as soon as the call is made, when it goes straight into pinned memory', async () => {
  const echo = (await loadOnDevice('tools')).method('echo');
  const data = new Float32Array(100_000);
  const round = () => Promise.all([1, 2, 3].map((value) => echo.call(data.fill(value))));
  await round();
  expect((await round()).map((result) => result.data.at(-1))).toEqual([1, 2, 3]);
});

computing("a trace's arithmetic on sizes stays on the host", async () => {
  for (const optimize of [true, false]) {
    const model = await loadOnDevice('halves', { optimize });
    const counts = { uploads: 1, downloads: 1, blockingCopies: 0 };
    expectClose(await counting(counts, () => model.run(answers.halves.args)), answers.halves.result, rounding);
  }
});
