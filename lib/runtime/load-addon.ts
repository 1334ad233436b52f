import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { type Build, findBuild, namedBuildFolder, openAddon, type Preload } from './builds.js';
import { cachedLibTorches, cacheFolder } from './cache.js';
import { cudaLibrariesToPreload } from './cuda-libraries.js';
import { INSTALL_COMMAND, type LibTorch, libraryPath, libTorchFromEnvironment } from './libtorch.js';
import { libraryFile, PACKAGE_ROOT, PLATFORM, shellWord } from './platform.js';

export interface LoadedAddon {
  exports: unknown;
  /** The addon's file. */
  path: string;
  libtorch: LibTorch & { cudaLoadError?: string };
  /** Opens a shared library for good, with its symbols global. Throws a plain Error with the loader's message. */
  openLibrary(path: string): void;
}

function runtimeError(message: string, cause?: unknown): TorchError {
  return new TorchError('ERR_TORCH_RUNTIME', message, { cause });
}

function fixCommand(installOptions = ''): string {
  const isCheckout = existsSync(join(PACKAGE_ROOT, 'scripts', 'setup.mjs'));
  return isCheckout ? 'npm run setup' : `${INSTALL_COMMAND}${installOptions}`;
}

/** The LibTorch to use, with the addon that was built for it. Neither is opened. */
export function chooseRuntime(): { libtorch: LibTorch; build: Build } {
  const named = libTorchFromEnvironment();
  const candidates = named ? [named] : cachedLibTorches().map((entry) => entry.found);
  const [preferred] = candidates;
  if (!preferred) {
    throw runtimeError(
      `LibTorch is not installed: LIBTORCH is not set, and there is none in ${cacheFolder()}. Run: ${fixCommand()}`,
    );
  }
  const refusals: string[] = [];
  for (const libtorch of candidates) {
    const build = findBuild(libtorch.version, refusals);
    if (build) return { libtorch, build };
  }
  const folder = namedBuildFolder();
  const absent = folder ? `LIBTORCH_NODE_BUILD names ${folder}, which holds none` : `there is none for ${PLATFORM}`;
  throw runtimeError(
    `No addon matches LibTorch ${preferred.version} in ${preferred.path}: ` +
      `${[...new Set(refusals)].join('; ') || absent}. ` +
      `To compile one, run: ${fixCommand(named ? '' : ` --version ${preferred.version}`)}`,
  );
}

// The loader matches libraries by soname, so a second LibTorch would be bound to the first one's symbols.
function refuseAnotherLibTorch(libtorch: LibTorch, preload: Preload): void {
  const open = preload.findOpenLibrary(libraryFile('c10'));
  if (open === undefined) return;
  if (existsSync(open) && realpathSync(open) === realpathSync(libraryPath(libtorch.path, 'c10'))) return;
  const other = dirname(dirname(open));
  throw runtimeError(
    `This process already has the LibTorch in ${other} open, and cannot also use the one in ${libtorch.path}. ` +
      `Keep one copy of libtorch-node (npm dedupe), or start the process with LIBTORCH=${shellWord(other)}`,
  );
}

/** Returns why CUDA could not be loaded, where only the CPU part of a CUDA build was. */
function openLibTorch(libtorch: LibTorch, preload: Preload): string | undefined {
  try {
    for (const path of libtorch.cudaBuild ? cudaLibrariesToPreload(libtorch.path) : []) preload.openLibrary(path);
    preload.openLibrary(libraryPath(libtorch.path, 'torch'));
    return undefined;
  } catch (error) {
    if (!libtorch.cudaBuild) throw error;
    preload.openLibrary(libraryPath(libtorch.path, 'torch_cpu'));
    return messageOf(error);
  }
}

function load(): LoadedAddon {
  const { libtorch, build } = chooseRuntime();
  const { path, preload } = build;
  refuseAnotherLibTorch(libtorch, preload);
  const attempt = <T>(what: string, step: () => T): T => {
    try {
      return step();
    } catch (error) {
      const options = ` --force --version ${libtorch.version}${libtorch.cudaBuild ? ' --cuda' : ''}`;
      const fix = process.env.LIBTORCH ? 'Repair that LibTorch, or unset LIBTORCH and run' : 'Run';
      throw runtimeError(`${what} cannot be loaded: ${messageOf(error)}. ${fix}: ${INSTALL_COMMAND}${options}`, error);
    }
  };
  const cudaLoadError = attempt(`The LibTorch in ${libtorch.path}`, () => openLibTorch(libtorch, preload));
  return {
    exports: attempt(`The addon ${path}`, () => openAddon(path)),
    path,
    libtorch: cudaLoadError === undefined ? libtorch : { ...libtorch, cudaLoadError },
    openLibrary: preload.openLibrary,
  };
}

let loaded: LoadedAddon | undefined;

/** Opens LibTorch and then the addon, once. A failure is not remembered, so a later install takes effect. */
export function loadAddon(): LoadedAddon {
  loaded ??= load();
  return loaded;
}
