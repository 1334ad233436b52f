import { loadAddon } from '../runtime/load-addon.js';
import { addon, type NativeMemory } from './addon.js';
import { type CudaStatus, cudaStatus } from './devices.js';

export interface RuntimeInfo {
  /** LibTorch's version. */
  libtorch: string;
  /** LibTorch's folder. */
  path: string;
  cuda: CudaStatus;
}

export type MemoryInfo = NativeMemory;

/** Which LibTorch is in use, and whether it can use CUDA. */
export function runtime(): RuntimeInfo {
  const { version, path } = loadAddon().libtorch;
  return { libtorch: version, path, cuda: cudaStatus() };
}

/** The native objects that are alive in this process. */
export function memory(): MemoryInfo {
  return addon().memory();
}

/** Gives back the device and host memory that the allocators keep for reuse. */
export function releaseCachedMemory(): void {
  addon().releaseCachedMemory();
}
