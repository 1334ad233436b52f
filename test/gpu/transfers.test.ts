import { expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { DTYPES } from '../../dist/values/tensor/dtypes.js';
import { exact, expectClose, expectError } from '../support/index.js';
import { answers, counting, device, deviceCount, kind, loadOnDevice, rounding, toHost } from './device.js';

const { args, result } = answers.mlp;
const keep = { keepOnDevice: true };
const ramp = (length) => tensor(Float32Array.from({ length }, (_, index) => index));

test("each leaf goes up and down once, through pinned memory on the lane's stream", async () => {
  const model = await loadOnDevice('tools');
  const counts = { uploads: 2, downloads: 2, blockingCopies: 0, streams: 1, defaultStreams: 0, pinnedBlocks: 0 };
  const large = ramp(300_000);
  const sums = await counting(counts, () => model.forward({ small: tensor([1n, 2n]), large }));
  expectClose(sums, { small: tensor([2n, 4n]), large: tensor(large.data.map((value) => value * 2)) }, exact);
});

test('results that were not asked for stay where they are', async () => {
  const model = await loadOnDevice('tools');
  const sums = await counting({ downloads: 1 }, () => model.run([{ a: [1], b: [2] }], { outputs: ['result.b'] }));
  expectClose(sums, { a: null, b: tensor([4]) });
});

test('concurrent calls have a stream each', async () => {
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

test('views come back dense, whether they are kept or not', async () => {
  const views = (await loadOnDevice('tools')).method('views');
  const matrix = tensor([0, 1, 2, 3, 4, 5], [2, 3]);
  const expected = [tensor([1, 4]), tensor([0, 3, 1, 4, 2, 5], [3, 2])];
  expectClose(await views.call(matrix), expected);
  expectClose(await Promise.all((await views.run([matrix], keep)).map(toHost)), expected);
});

test('one model feeds another, on another stream, with no trip to the host', async () => {
  const [first, second] = [await loadOnDevice('mlp'), await loadOnDevice('mlp')];
  const middle = await counting({ uploads: 1, downloads: 0 }, () => first.run(args, keep));
  expect([middle.device, middle.shape]).toEqual([device, [8, 4]]);
  await expectError(() => middle.data, { code: 'ERR_TORCH_DEVICE', message: ["to({ device: 'cpu' })"] });
  const last = await counting({ uploads: 0, downloads: 1 }, () => second.forward(middle));
  expectClose(last, answers.twice.result, rounding);
});

test.each(['cpu', `${kind}:${deviceCount - 1}`])('a device tensor feeds a model on %s', async (other) => {
  const middle = await (await loadOnDevice('mlp')).run(args, keep);
  const second = await loadOnDevice('mlp', { device: other });
  expectClose(await second.forward(middle), answers.twice.result, rounding);
  const moved = await middle.to({ device: other });
  expect(moved.device).toBe(other);
  expectClose(await toHost(moved), result, rounding);
});

test('to() casts on the device', async () => {
  const moved = await tensor([1.5, -2.5]).to({ device });
  const whole = await counting({ uploads: 0, downloads: 0 }, () => moved.to({ dtype: 'int32' }));
  expect(whole.device).toBe(device);
  expectClose(await whole.to({ device: 'cpu', dtype: 'float64' }), tensor([1, -2], [2], 'float64'));
});

test('a model never changes a device tensor, which may be disposed of once the call is made', async () => {
  const overwrite = (await loadOnDevice('tools')).method('overwrite');
  const moved = await tensor([1, 2]).to({ device });
  const calls = [overwrite.call(moved), overwrite.call(moved)];
  moved.dispose();
  expectClose(await Promise.all(calls), [tensor([2, 3]), tensor([2, 3])]);
  await expectError(overwrite.call(moved), { code: 'ERR_TORCH_DISPOSED' });
});
