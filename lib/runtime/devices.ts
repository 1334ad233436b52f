import { existsSync } from 'node:fs';
import { addon } from './addon.js';
import { TorchError } from './errors.js';
import { loadAddon } from './load-addon.js';

export interface CudaStatus {
  available: boolean;
  /** Why CUDA cannot be used, and what to do about it. */
  reason?: string;
  devices: { index: number; device: string }[];
}

const NO_DEVICE = 'The NVIDIA driver reports no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.';

/** Words what the CUDA runtime said when it found no device. */
export function explainCudaProblem(problem: string | undefined, driverInstalled: boolean): string {
  if (problem !== undefined && /no NVIDIA driver/i.test(problem)) {
    return 'No NVIDIA driver was found. Install one; in a container, pass the GPU in (docker run --gpus all).';
  }
  if (problem !== undefined && /too old|insufficient/i.test(problem)) {
    return `The NVIDIA driver is too old for this LibTorch. Update it, or install a LibTorch for an older CUDA. (${problem})`;
  }
  if (problem !== undefined && !/no CUDA(-capable)? (device|GPU)/i.test(problem))
    return `CUDA failed to start: ${problem}`;
  return driverInstalled ? NO_DEVICE : explainCudaProblem('no NVIDIA driver', false);
}

function hasNvidiaDriver(): boolean {
  return ['/proc/driver/nvidia/version', '/dev/nvidiactl', '/dev/dxg'].some((path) => existsSync(path));
}

function unavailable(reason: string): CudaStatus {
  return { available: false, reason, devices: [] };
}

export function cudaStatus(): CudaStatus {
  const { cudaBuild, cudaLoadError, version } = loadAddon().libtorch;
  if (!cudaBuild) return unavailable(`LibTorch ${version} is a CPU-only build. Run: npx libtorch-node install --cuda`);
  if (cudaLoadError !== undefined) {
    return unavailable(`A CUDA library failed to load: ${cudaLoadError}. Run: npx libtorch-node install --cuda`);
  }
  const { count, problem } = addon().devices('cuda');
  if (count === 0) return unavailable(explainCudaProblem(problem, hasNvidiaDriver()));
  const lost = addon()
    .lostDevices()
    .find((device) => device.startsWith('cuda'));
  if (lost) return unavailable(`${lost} has failed for good. Restart the process.`);
  return {
    available: true,
    devices: Array.from({ length: count }, (_, index) => ({ index, device: `cuda:${index}` })),
  };
}

let warnedOfUnusedGpu = false;

/** `auto` falls back to the CPU, but never in silence where there is a GPU that the user may expect to be used. */
export function chooseDevice(cuda: CudaStatus, machineHasGpu: boolean): string {
  if (cuda.available) return 'cuda:0';
  if (machineHasGpu && !warnedOfUnusedGpu) {
    warnedOfUnusedGpu = true;
    process.emitWarning(
      `This machine has an NVIDIA GPU, but models will run on the CPU. ${cuda.reason} (device: 'cpu' silences this.)`,
      { code: 'TORCH_GPU_UNUSED' },
    );
  }
  return 'cpu';
}

/** The full name of a device that is usable now, such as `cuda:0` for `cuda`. */
export function resolveDevice(device: string): string {
  if (device === 'cpu' || device === 'cpu:0') return 'cpu';
  const [, type, index = '0'] = /^([a-z_]+)(?::(0|[1-9]\d*))?$/.exec(device) ?? [];
  const lost = addon()
    .lostDevices()
    .find((name) => name === (device === 'auto' ? 'cuda:0' : `${type}:${index}`));
  if (lost) throw new TorchError('ERR_TORCH_DEVICE_LOST', `${lost} has failed for good. Restart the process.`);
  if (device === 'auto') {
    const hidden = /^(-1)?$/.test(process.env.CUDA_VISIBLE_DEVICES ?? 'unset');
    return chooseDevice(cudaStatus(), !hidden && hasNvidiaDriver());
  }

  const refuse = (reason: string) =>
    new TorchError('ERR_TORCH_DEVICE', `Cannot use ${JSON.stringify(device)}. ${reason}`);
  const { count, problem } = type === undefined ? { count: 0 } : addon().devices(type);
  if (count === 0 && type === 'cuda') throw refuse(cudaStatus().reason ?? NO_DEVICE);
  if (count === 0) throw refuse(`${problem ?? 'There is no such device.'} Use 'auto', 'cpu', 'cuda' or 'cuda:N'.`);
  if (Number(index) >= count) throw refuse(`There is no such index: the last device is ${type}:${count - 1}.`);
  return `${type}:${index}`;
}
