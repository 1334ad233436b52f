import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { chooseDevice, explainCudaProblem, listsNvidiaGpu } from '../../dist/bridge/devices.js';
import { load, runtime } from '../../dist/index.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { expectError, modelPath, temporaryFolder } from '../helpers/index.js';
import { inChild } from './device.js';

// The problems begin as those of c10/cuda/CUDAFunctions.cpp do.
test.each([
  ['Found no NVIDIA driver on your system.', true, /^No NVIDIA driver.*--gpus all/],
  ['The NVIDIA driver on your system is too old (found version 11040).', true, /driver is too old.*11040/],
  ['No CUDA GPUs are available', true, /reports no GPU.*CUDA_VISIBLE_DEVICES/],
  ['No CUDA GPUs are available', false, /^No NVIDIA driver/],
  ['CUDA unknown error', true, /^CUDA failed to start: CUDA unknown error/],
  ['no kernel image: the GPU is sm_70, and this LibTorch starts at sm_75', true, /GPU is too old.*sm_70/],
])('"%s", with a driver: %s', (problem, driverInstalled, reason) => {
  expect(explainCudaProblem(problem, driverInstalled)).toMatch(reason);
});

test.each([
  [{ cudaBuild: false }, /CPU-only build.*install --cuda/],
  [{ cudaBuild: true, cudaLoadError: 'libcudnn.so.9: no such file' }, /failed to load: libcudnn.so.9.*install --cuda/],
])('a LibTorch with %j says why, and does not fall back', async (facts, reason) => {
  const loaded = loadAddon();
  const real = loaded.libtorch;
  onTestFinished(() => {
    loaded.libtorch = real;
  });
  loaded.libtorch = { ...real, ...facts };
  expect(runtime().cuda).toEqual({ available: false, reason: expect.stringMatching(reason), devices: [] });
  await expectError(load(modelPath('gpu/mlp'), { device: 'cuda' }), { code: 'ERR_TORCH_DEVICE', message: [reason] });
});

test('with no GPU in sight, cuda is refused with the reason and auto takes the CPU in silence', async () => {
  const outcome = await inChild(
    `const warnings = [];
    process.on('warning', ({ code }) => warnings.push(code));
    const { code, message } = await open('mlp', { device: 'cuda' }).catch((error) => error);
    const auto = (await open('mlp', { device: 'auto' })).device;
    return { code, message, auto, warnings, reason: torch.runtime().cuda.reason };`,
    { env: { CUDA_VISIBLE_DEVICES: '-1' } },
  );
  expect(outcome).toMatchObject({ code: 'ERR_TORCH_DEVICE', auto: 'cpu', warnings: [] });
  expect(outcome.reason).toMatch(loadAddon().libtorch.cudaBuild ? /No NVIDIA driver|reports no GPU/ : /CPU-only/);
  expect(outcome.message).toContain(outcome.reason);
});

test('auto warns once, and only where there is a GPU that it cannot use', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const unusable = { available: false, reason: 'The driver is too old.', devices: [] };
  expect([chooseDevice({ available: true }, true), chooseDevice(unusable, false)]).toEqual(['cuda:0', 'cpu']);
  expect(warn).not.toHaveBeenCalled();
  expect([chooseDevice(unusable, true), chooseDevice(unusable, true)]).toEqual(['cpu', 'cpu']);
  expect(warn.mock.calls).toEqual([[expect.stringContaining(unusable.reason), { code: 'TORCH_GPU_UNUSED' }]]);
});

test.each([
  ['an NVIDIA GPU', '0x10de', '0x030200', true],
  ['an NVIDIA bridge', '0x10de', '0x068000', false],
  ['an Intel GPU', '0x8086', '0x030000', false],
])('%s without a driver', (_, vendor, kind, found) => {
  const slot = join(temporaryFolder(), 'slot');
  mkdirSync(slot);
  writeFileSync(join(slot, 'vendor'), `${vendor}\n`);
  writeFileSync(join(slot, 'class'), `${kind}\n`);
  expect(listsNvidiaGpu(join(slot, '..'))).toBe(found);
});
