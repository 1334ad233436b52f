import { createRequire } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runBatch } from '../../dist/batching/batch.js';
import { Tensor, tensor } from '../../dist/index.js';
import { fakeTarget, times } from './support.js';

/** A device whose handles are host tensors, and a model there that sums each row. */
function fakeDevice() {
  const shares = { live: 0 };
  const addon = vi.spyOn(createRequire(import.meta.url)('../../dist/bridge/addon.js'), 'addon').mockReturnValue({
    share: (handle) => {
      shares.live++;
      return handle;
    },
    release: () => shares.live--,
  });
  const read = (x) => Tensor.handleOf(x) ?? x;
  const to = vi.spyOn(Tensor.prototype, 'to').mockImplementation(async function () {
    return read(this);
  });
  onTestFinished(() => {
    addon.mockRestore();
    to.mockRestore();
  });

  const assemble = ({ shape: [rows, width], fill, parts }) => {
    const whole = times(rows, () => times(width, () => fill));
    for (const { tensor: part, offsets } of parts) {
      const values = part.shape.length === 2 ? read(part).toArray() : [read(part).toArray()];
      for (const [index, each] of values.entries()) whole[offsets[0] + index].splice(offsets[1], each.length, ...each);
    }
    return whole;
  };
  const seen = [];
  const run = async ([x]) => {
    seen.push(x);
    const rows = x.kind === 'assembly' ? assemble(x) : read(x).toArray();
    return tensor(rows.map((each) => each.reduce((sum, value) => sum + value)));
  };
  const onDevice = (values) => new Tensor('float32', tensor(values).shape, undefined, 'cuda:0', tensor(values));
  return { target: fakeTarget(undefined, { run }), seen, shares, onDevice };
}

const sums = (results) => results.map((result) => result.toArray());

test('device tensors are joined on the device, host tensors on the host', async () => {
  const { target, seen, shares, onDevice } = fakeDevice();
  const requests = [onDevice([[1, 2]]), tensor([[1, 1]]), onDevice([[3]]), tensor([[2, 2]]), onDevice([[4, 5, 6]])];
  const rules = { x: { pad: 0, padSide: 'left' } };
  const results = await runBatch(
    target,
    requests.map((x) => [x]),
    { rules, verify: 'results' },
  );
  expect(sums(results)).toEqual([[3], [2], [3], [4], [15]]);
  const assembly = seen.findLast(({ kind }) => kind === 'assembly');
  expect([assembly.shape, assembly.parts.map(({ offsets }) => String(offsets))]).toEqual([
    [3, 3],
    ['0,2', '1,1', '2,0'],
  ]);
  expect(seen.at(-1)).toMatchObject({ device: 'cpu', shape: [2, 2] });
  expect(shares.live).toBe(0);
});

test('device samples are stacked, and may be disposed of once the call is made', async () => {
  const { target, seen, onDevice } = fakeDevice();
  const requests = times(3, (i) => [onDevice([i, 1])]);
  const results = runBatch(target, requests, { stack: true, verify: 'results' });
  for (const [x] of requests) x.dispose();
  expect(sums(await results)).toEqual([1, 2, 3]);
  expect(seen.at(-1)).toMatchObject({ kind: 'assembly', shape: [3, 2] });
});
