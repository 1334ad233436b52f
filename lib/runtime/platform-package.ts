// The optional dependency that holds this platform's LibTorch and addon. scripts/packages.ts makes it.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type LibTorch, libTorchIn } from './libtorch.js';
import { PACKAGE_ROOT, PLATFORM } from './platform.js';

export const PLATFORM_PACKAGE = `libtorch-node-${PLATFORM}`;

const versionIn = (folder: string): string => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version;

/** Undefined unless the package is installed in the library's own version, since an addon fits no other. */
export function platformPackageFolder(): string | undefined {
  try {
    const folder = dirname(require.resolve(`${PLATFORM_PACKAGE}/package.json`));
    return versionIn(folder) === versionIn(PACKAGE_ROOT) ? folder : undefined;
  } catch {
    return undefined;
  }
}

export function packagedLibTorch(): LibTorch | undefined {
  const folder = platformPackageFolder();
  return folder === undefined ? undefined : libTorchIn(folder);
}
