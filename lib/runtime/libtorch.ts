import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { TorchError } from '../support/errors.js';
import { libraryFile, namesIn } from './platform.js';

export const DEFAULT_VERSION = '2.13.0';
export const SUPPORTED_VERSIONS = '2.11 to 2.16';
export const INSTALL_COMMAND = 'npx libtorch-node install';

export interface LibTorch {
  /** The folder that holds `lib/` and `include/`. */
  path: string;
  /** Three numbers, as in `2.13.0`. */
  version: string;
  cudaBuild: boolean;
}

const HEADER_VERSION = /VERSION_MAJOR (\d+).*?VERSION_MINOR (\d+).*?VERSION_PATCH (\d+)/s;

// The libraries' names carry no version. The last two files cover a LibTorch whose headers were removed to save space.
const VERSION_FILES: [file: string, pattern: RegExp][] = [
  ['include/torch/headeronly/version.h', HEADER_VERSION],
  ['include/torch/csrc/api/include/torch/version.h', HEADER_VERSION],
  ['version.py', /__version__ = ['"](\d+)\.(\d+)\.(\d+)/],
  ['build-version', /^(\d+)\.(\d+)\.(\d+)/],
];

function readVersion(root: string): string | undefined {
  for (const [file, pattern] of VERSION_FILES) {
    const path = join(root, file);
    const match = existsSync(path) && pattern.exec(readFileSync(path, 'utf8'));
    if (match) return match.slice(1).join('.');
  }
  return undefined;
}

export function libraryPath(root: string, name: string): string {
  return join(root, 'lib', libraryFile(name));
}

/** The LibTorch in an unpacked zip, a wheel's `torch` folder, the parent of either, or a conda or Python prefix. */
export function libTorchIn(folder: string): LibTorch | undefined {
  const base = resolve(folder);
  const sitePackages = namesIn(join(base, 'lib'))
    .filter((name) => name.startsWith('python'))
    .map((name) => `lib/${name}/site-packages/torch`);
  for (const inner of ['', 'libtorch', 'torch', 'Library', ...sitePackages, 'Lib/site-packages/torch']) {
    const path = join(base, inner);
    const version = existsSync(libraryPath(path, 'torch_cpu')) && readVersion(path);
    if (version) return { path, version, cudaBuild: existsSync(libraryPath(path, 'torch_cuda')) };
  }
  return undefined;
}

/** What `LIBTORCH` names. A wrong value is an error, never a reason to use another LibTorch. */
export function libTorchFromEnvironment(): LibTorch | undefined {
  const folder = process.env.LIBTORCH;
  if (!folder) return undefined;
  const found = libTorchIn(folder);
  if (found) return found;
  const fault = existsSync(folder) ? `holds no lib/${libraryFile('torch_cpu')} of a known version` : 'does not exist';
  throw new TorchError(
    'ERR_TORCH_RUNTIME',
    `LIBTORCH is ${JSON.stringify(folder)}, which ${fault}. Point it at an unpacked LibTorch zip, a wheel's torch ` +
      `folder or a conda prefix, or unset it and run: ${INSTALL_COMMAND}`,
  );
}

export function describeLibTorch({ version, cudaBuild }: Omit<LibTorch, 'path'>): string {
  return `LibTorch ${version} (${cudaBuild ? 'CUDA' : 'CPU'} build)`;
}
