import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { INSTALL_COMMAND } from '../runtime/libtorch.js';
import { loadAddon } from '../runtime/load-addon.js';
import { namesIn } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { addon } from './addon.js';
import { perform } from './operations.js';

export interface CudaStatus {
  available: boolean;
  /** Why CUDA cannot be used, and what to do about it. */
  reason?: string;
  devices: { index: number; device: string }[];
}

const NO_DEVICE = 'The NVIDIA driver reports no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.';
const NO_DRIVER = 'No NVIDIA driver was found. Install one; in a container, pass the GPU in (docker run --gpus all).';
const NVIDIA_VENDOR = '0x10de';
const DISPLAY_CLASS = '0x03';
const DRIVER_FILES = [
  '/proc/driver/nvidia/version',
  '/dev/nvidiactl',
  '/usr/lib/wsl/lib/libcuda.so.1',
  'C:\\Windows\\System32\\nvcuda.dll',
];

/** Turns the CUDA runtime's message about finding no device into advice. */
export function explainCudaProblem(problem: string | undefined, driverInstalled: boolean): string {
  if (problem === undefined) return driverInstalled ? NO_DEVICE : NO_DRIVER;
  if (/no NVIDIA driver/i.test(problem)) return NO_DRIVER;
  if (/no kernel image/.test(problem)) {
    return `The GPU is too old for this LibTorch. Install a LibTorch for an older CUDA. (${problem})`;
  }
  if (/too old|insufficient/i.test(problem)) {
    return `The NVIDIA driver is too old for this LibTorch. Update it, or install a LibTorch for an older CUDA. (${problem})`;
  }
  if (/no CUDA(-capable)? (device|GPU)/i.test(problem)) return driverInstalled ? NO_DEVICE : NO_DRIVER;
  return `CUDA failed to start: ${problem}`;
}

function hasNvidiaDriver(): boolean {
  return DRIVER_FILES.some((path) => existsSync(path));
}

/** Whether the PCI devices that Linux lists in `folder` include an NVIDIA GPU. This works without a driver. */
export function listsNvidiaGpu(folder: string): boolean {
  return namesIn(folder).some((slot) => {
    const read = (name: string) => readFileSync(join(folder, slot, name), 'latin1');
    try {
      return read('vendor').startsWith(NVIDIA_VENDOR) && read('class').startsWith(DISPLAY_CLASS);
    } catch {
      return false;
    }
  });
}

let gpuFound: boolean | undefined;

/**
 * Whether the machine has a GPU that the user may expect to be used. One hidden by CUDA_VISIBLE_DEVICES does not count.
 */
function machineShowsGpu(): boolean {
  if (/^(-1)?$/.test(process.env.CUDA_VISIBLE_DEVICES ?? 'unset')) return false;
  gpuFound ??= hasNvidiaDriver() || listsNvidiaGpu('/sys/bus/pci/devices');
  return gpuFound;
}

function whyCudaIsUnusable(): string | undefined {
  const { cudaBuild, cudaLoadError, version } = loadAddon().libtorch;
  const fix = `Run: ${INSTALL_COMMAND} --cuda`;
  if (!cudaBuild) return `LibTorch ${version} is a CPU-only build. ${fix}`;
  if (cudaLoadError !== undefined) return `A CUDA library failed to load: ${cudaLoadError}. ${fix}`;
  const { count, problem } = addon().devices('cuda');
  return count === 0 ? explainCudaProblem(problem, hasNvidiaDriver()) : undefined;
}

let driverHasStarted = false;

/**
 * The first query about CUDA starts its driver, which can take seconds. If any of `devices` needs the driver, this
 * starts it on an inference thread. Returns undefined if there is nothing to wait for.
 */
export function startDriver(devices: readonly string[]): Promise<void> | undefined {
  const isNeeded = !driverHasStarted && devices.some((device) => /^(auto|cuda)\b/.test(device));
  if (!isNeeded || !loadAddon().libtorch.cudaBuild) return undefined;
  return perform((ticket) => addon().startDriver(ticket, 'cuda')).then(() => {
    driverHasStarted = true;
  });
}

const lostDeviceMessage = (device: string): string => `${device} has failed for good. Restart the process.`;

export function cudaStatus(): CudaStatus {
  const lost = addon()
    .lostDevices()
    .find((device) => device.startsWith('cuda'));
  const reason = lost ? lostDeviceMessage(lost) : whyCudaIsUnusable();
  if (reason) return { available: false, reason, devices: [] };
  const { count } = addon().devices('cuda');
  return {
    available: true,
    devices: Array.from({ length: count }, (_, index) => ({ index, device: `cuda:${index}` })),
  };
}

let warnedOfUnusedGpu = false;

/** The device for 'auto'. Falling back to the CPU on a machine with a GPU gives a warning, once. */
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
    .find((name) => (device === 'auto' ? name.startsWith('cuda') : name === `${type}:${index}`));
  if (lost) throw new TorchError('ERR_TORCH_DEVICE_LOST', lostDeviceMessage(lost));
  if (device === 'auto') return chooseDevice(cudaStatus(), machineShowsGpu());

  const refuse = (reason: string) =>
    new TorchError('ERR_TORCH_DEVICE', `Cannot use ${JSON.stringify(device)}. ${reason}`);
  const unusable = type === 'cuda' ? whyCudaIsUnusable() : undefined;
  if (unusable) throw refuse(unusable);
  const { count, problem } = type === undefined ? { count: 0 } : addon().devices(type);
  if (count === 0) throw refuse(`${problem ?? 'There is no such device.'} Use 'auto', 'cpu', 'cuda' or 'cuda:N'.`);
  if (Number(index) >= count) throw refuse(`There is no such index: the last device is ${type}:${count - 1}.`);
  return `${type}:${index}`;
}
