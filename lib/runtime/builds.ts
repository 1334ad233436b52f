import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { messageOf } from '../support/text.js';
import { cacheFolder } from './cache.js';
import { LIBRARY_SUFFIX, namesIn, PACKAGE_ROOT } from './platform.js';
import { platformPackageFolder } from './platform-package.js';

export const ADDON_FILE = 'libtorch_node.node';
export const PRELOAD_FILE = `preload${LIBRARY_SUFFIX}`;
export const PYTHON_STUB_FILE = 'python_stub.so';
/** The files that a build produces. They must stay together in one folder. */
export const BUILD_FILES = [ADDON_FILE, PRELOAD_FILE, ...(process.platform === 'linux' ? [PYTHON_STUB_FILE] : [])];

/** What native/preload exports. */
export interface Preload {
  libtorchVersion: string;
  openLibrary(path: string): void;
  findOpenLibrary(fileName: string): string | undefined;
}

/** A compiled addon, not yet loaded, and the preload addon that was built with it. */
export interface Build {
  path: string;
  preload: Preload;
}

/** The addon needs newer system libraries than this machine has. An addon that is compiled here will load. */
export class SystemTooOld extends Error {}

export function openAddon(path: string): unknown {
  const addon = { exports: {} };
  try {
    process.dlopen(addon, path);
  } catch (error) {
    // The system's loader gives no code for this failure, so its message is matched.
    const message = messageOf(error);
    throw /version .[A-Z]+_[\d.]+. not found|built for macOS/.test(message) ? new SystemTooOld(message) : error;
  }
  return addon.exports;
}

/** The build folder that `LIBTORCH_NODE_BUILD` names. */
export function namedBuildFolder(): string | undefined {
  const folder = process.env.LIBTORCH_NODE_BUILD;
  return folder ? resolve(PACKAGE_ROOT, folder) : undefined;
}

function filesUnder(path: string): string[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  return stats.isDirectory() ? namesIn(path).flatMap((name) => filesUnder(join(path, name))) : [path];
}

/** A short hash of the names and contents of these files and folders of the package. */
export function fingerprint(...sources: string[]): string {
  // Loaded here: node:crypto takes milliseconds to start, and a prebuild never needs it.
  const hash = (require('node:crypto') as typeof import('node:crypto')).createHash('sha256');
  for (const file of sources.flatMap((source) => filesUnder(join(PACKAGE_ROOT, source)))) {
    hash.update(relative(PACKAGE_ROOT, file)).update(readFileSync(file));
  }
  return hash.digest('hex').slice(0, 16);
}

/** Where `install` puts the addon that it compiles. The name hashes the source, since git installs share a version. */
export function compiledAddonFolder(libtorchVersion: string): string {
  return cacheFolder('addons', `${libtorchVersion}-${fingerprint('CMakeLists.txt', 'native')}`);
}

function prebuildIn(folder: string | undefined): string | undefined {
  try {
    return folder && (require('node-gyp-build') as { path(root: string): string }).path(folder);
  } catch {
    return undefined;
  }
}

function* candidatePaths(libtorchVersion: string): Generator<string | undefined> {
  const named = namedBuildFolder();
  if (named) {
    yield join(named, 'Release', ADDON_FILE);
  } else {
    yield prebuildIn(PACKAGE_ROOT);
    yield prebuildIn(platformPackageFolder());
    yield join(compiledAddonFolder(libtorchVersion), ADDON_FILE);
  }
}

/** The addons built for this LibTorch version, best first. The reason for skipping any other is added to `refusals`. */
export function* buildsFor(libtorchVersion: string, refusals: string[] = []): Generator<Build, undefined> {
  for (const path of candidatePaths(libtorchVersion)) {
    if (path === undefined || !existsSync(path)) continue;
    try {
      const preload = openAddon(join(dirname(path), PRELOAD_FILE)) as Preload;
      if (preload.libtorchVersion === libtorchVersion) yield { path, preload };
      else refusals.push(`${path} was built for LibTorch ${preload.libtorchVersion}`);
    } catch (error) {
      refusals.push(`${path} cannot be loaded (${messageOf(error)})`);
    }
  }
}

export const findBuild = (libtorchVersion: string, refusals?: string[]): Build | undefined =>
  buildsFor(libtorchVersion, refusals).next().value;
