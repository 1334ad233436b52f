import { beforeAll, expect, test } from 'vitest';
import { exportReal, realPath } from '../../scripts/real.js';
import { onFake } from './journal.js';

const OPEN = `
  const openPackage = () => torch.load(${JSON.stringify(realPath('cuda_packages.pt2'))});
  const failureOf = (call) => call.then(() => 'worked', ({ code, message }) => code + ': ' + message);`;

beforeAll(() => exportReal('cuda_packages'), 10 * 60_000);

test('a CUDA package takes an input on the CPU, and its weights count', async () => {
  const { doubled, allocated } = await onFake(`${OPEN}
    const model = await openPackage();
    const [, doubled] = await model.forward([[1, 2], [3, 4]], [1, 2, 3]);
    const allocated = () => Math.floor(torch.memory().devices[0].allocated / 2 ** 20);
    const before = allocated();
    await model.dispose();
    return { doubled: doubled.toArray(), allocated: [before, allocated()] };`);
  expect({ doubled, allocated }).toEqual({ doubled: [2, 4, 6], allocated: [32, 0] });
});

test('it loads when the cache has taken the GPU, and is out of memory when tensors have', async () => {
  const outcomes = await onFake(
    `${OPEN}
    const filling = await torch.ops.zeros([20 * 2 ** 20]).to({ device });
    const full = await failureOf(openPackage());
    filling.dispose();
    return [full, await failureOf(openPackage())];`,
    { MEBIBYTES: 100 },
  );
  expect(outcomes).toEqual([expect.stringMatching(/^ERR_TORCH_OUT_OF_MEMORY/), 'worked']);
});

test('its indices are checked, and where they cannot be, that is said', async () => {
  const { outcomes, warnings } = await onFake(`${OPEN}
    const model = await openPackage();
    const lookUp = (id) => failureOf(model.forward([[0, 0], [0, id]], [1, 2, 3]));
    const columns = (row) => failureOf(model.method('columns').call([[0, 0], row]));
    const calls = [lookUp(2 ** 15 - 1), lookUp(2 ** 15), columns([4, -100]), columns([5, 0]), columns([0, -101])];
    return { outcomes: await Promise.all(calls), warnings };`);
  const refused = expect.stringMatching(/^ERR_TORCH_ARGUMENT: .*out of range/);
  expect(outcomes).toEqual(['worked', refused, 'worked', refused, refused]);
  expect(warnings).toEqual([expect.stringMatching(/^TORCH_UNCHECKED_INDEX: hashed/)]);
});

test.each([80, 100])('code for sm_90a is refused on sm_%i', async (capability) => {
  const failure = await onFake(`${OPEN} return failureOf(openPackage());`, { CAPABILITY: capability });
  expect(failure).toMatch(/^ERR_TORCH_DEVICE: .*compute capability 9,/);
});

test('the process outlives a package on a device that has failed', async () => {
  const failure = await onFake(
    `${OPEN}
    const model = await openPackage();
    const failure = await failureOf(model.method('hashed').call([[9, 9], [9, 9]]));
    await model.dispose();
    return failure;`,
    { FAULTY_KERNEL: 'triton' },
  );
  expect(failure).toMatch(/^ERR_TORCH_DEVICE_LOST/);
});
