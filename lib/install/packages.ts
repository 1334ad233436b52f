import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { type LibTorch, libTorchIn } from '../runtime/libtorch.js';
import { libraryFile, PLATFORM } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { type Requirement, requirementsIn } from './requirements.js';
import { fetchWheel, type WheelSource } from './sources.js';
import { unpack } from './unpack.js';

/** Where wheels come from, and the folder in the workspace that they are unpacked into, side by side. */
export interface Staging {
  sources: WheelSource[];
  workspace: string;
  folder: string;
}

/** If `cuda` is undefined, the requirement matches either build. */
export function torchRequirement(name: string, version: string, cuda: boolean | undefined): Requirement {
  // macOS has one build, which carries no label. Elsewhere a CUDA build is labelled cuNNN, or not at all.
  if (cuda === undefined || process.platform === 'darwin') return { name, specifier: `==${version}` };
  return { name, specifier: cuda ? `==${version},!=${version}+cpu` : `==${version}+cpu` };
}

async function unpackAndDrop(archive: string, staging: Staging): Promise<string> {
  const metadata = await unpack(archive, staging.folder);
  if (archive.startsWith(staging.workspace)) await rm(archive);
  return metadata;
}

async function stageWheel(requirement: Requirement, staging: Staging): Promise<string> {
  return unpackAndDrop(await fetchWheel(requirement, staging.sources, staging.workspace), staging);
}

/** NVIDIA's libraries are separate wheels, which torch requires directly or through the metapackage cuda-toolkit. */
async function stageCudaLibraries(torchMetadata: string, staging: Staging): Promise<void> {
  const direct = requirementsIn(torchMetadata);
  const toolkit = direct.find(({ name }) => name === 'cuda-toolkit');
  const indirect = toolkit ? requirementsIn(await stageWheel(toolkit, staging), toolkit.extras) : [];
  const specifiers = new Map<string, Set<string>>();
  for (const { name, specifier } of [...direct, ...indirect]) {
    if (name.startsWith('nvidia-')) specifiers.set(name, (specifiers.get(name) ?? new Set<string>()).add(specifier));
  }
  for (const [name, clauses] of specifiers) {
    await stageWheel({ name, specifier: [...clauses].filter(Boolean).join(',') }, staging);
  }
}

/** Unpacks a torch wheel or a LibTorch zip. `check` can refuse it before gigabytes of CUDA libraries are fetched. */
export async function stageTorch(archive: string, staging: Staging, check: (found: LibTorch) => void) {
  const metadata = await unpackAndDrop(archive, staging);
  const found = libTorchIn(staging.folder);
  if (!found) {
    throw new TorchError(
      'ERR_TORCH_RUNTIME',
      `${basename(archive)} holds no ${libraryFile('torch_cpu')}. Give a torch wheel or a LibTorch zip for ${PLATFORM}.`,
    );
  }
  check(found);
  if (found.cudaBuild) await stageCudaLibraries(metadata, staging);
  return found;
}

export function hasTorchvision(libtorch: LibTorch): boolean {
  return existsSync(join(dirname(libtorch.path), 'torchvision'));
}

export async function stageTorchvision({ version, cudaBuild }: LibTorch, staging: Staging): Promise<void> {
  // The two are released together: torch 2.13.0 with torchvision 0.28.0.
  const [, minor, patch] = version.split('.');
  await stageWheel(torchRequirement('torchvision', `0.${Number(minor) + 15}.${patch}`, cudaBuild), staging);
}
