import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { type Build, buildsFor, findBuild, namedBuildFolder, openAddon, type Preload, SystemTooOld } from './builds.js';
import { cachedLibTorches, cacheFolder } from './cache.js';
import { cudaLibrariesToPreload } from './cuda-libraries.js';
import { INSTALL_COMMAND, type LibTorch, libraryPath, libTorchFromEnvironment } from './libtorch.js';
import { isBundled, libraryFile, namesIn, PACKAGE_ROOT, PLATFORM, shellWord } from './platform.js';
import { PLATFORM_PACKAGE, packagedLibTorch } from './platform-package.js';

export interface LoadedAddon {
  exports: unknown;
  /** The addon's file. */
  path: string;
  libtorch: LibTorch & { cudaLoadError?: string };
  /** Opens a shared library permanently, with global symbols. Throws a plain Error with the loader's message. */
  openLibrary(path: string): void;
}

function runtimeError(message: string, cause?: unknown): TorchError {
  return new TorchError('ERR_TORCH_RUNTIME', message, { cause });
}

function fixCommand(installOptions = ''): string {
  const isCheckout = existsSync(join(PACKAGE_ROOT, 'scripts', 'setup.mjs'));
  return isCheckout ? 'npm run setup' : `${INSTALL_COMMAND}${installOptions}`;
}

/** Best first. Whatever the user has chosen comes before the platform package's. */
export function candidateLibTorches(): LibTorch[] {
  const named = libTorchFromEnvironment();
  return named ? [named] : [...cachedLibTorches().map((entry) => entry.found), packagedLibTorch() ?? []].flat();
}

/** The LibTorch to use, with the addon that was built for it. Neither is opened. */
export function chooseRuntime(): { libtorch: LibTorch; build: Build } {
  if (isBundled() && !namedBuildFolder()) {
    throw runtimeError(
      'libtorch-node was copied into a bundle, where it cannot find its addon. Mark it external, as with ' +
        "esbuild's --external:libtorch-node or Next.js's serverExternalPackages, and ship it in node_modules.",
    );
  }
  const candidates = candidateLibTorches();
  const [preferred] = candidates;
  if (!preferred) {
    throw runtimeError(
      `LibTorch is not installed: LIBTORCH is not set, there is none in ${cacheFolder()}, and the optional package ` +
        `${PLATFORM_PACKAGE} is missing or of another version. Install that, or run: ${fixCommand()}`,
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
      `To compile one, run: ${fixCommand(process.env.LIBTORCH ? '' : ` --version ${preferred.version}`)}`,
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

/**
 * The libraries to open, in order. On Linux and macOS, `torch` loads the rest of LibTorch. On Windows it imports
 * nothing, and cuDNN and NVRTC are later requested by bare name, which works only if they are already open.
 */
export function librariesToOpen({ path, cudaBuild }: LibTorch): string[] {
  if (process.platform !== 'win32')
    return [...(cudaBuild ? cudaLibrariesToPreload(path) : []), libraryPath(path, 'torch')];
  const others = cudaBuild
    ? namesIn(join(path, 'lib')).filter((name) => /^(cu|nv|caffe2_nvrtc).*\.dll$/.test(name))
    : [];
  const own = ['torch_cpu', ...(cudaBuild ? ['torch_cuda'] : [])].map((name) => libraryPath(path, name));
  return [...others.map((name) => join(path, 'lib', name)), ...own];
}

/** Opens LibTorch. If only the CPU part of a CUDA build could be opened, returns the reason. */
function openLibTorch(libtorch: LibTorch, preload: Preload): string | undefined {
  try {
    for (const path of librariesToOpen(libtorch)) preload.openLibrary(path);
    return undefined;
  } catch (error) {
    if (!libtorch.cudaBuild) throw error;
    preload.openLibrary(libraryPath(libtorch.path, 'torch_cpu'));
    return messageOf(error);
  }
}

/** Opens the best addon. If that needs a newer system, falls back to one that `install` compiled on this machine. */
function openFirstAddon({ path: first }: Build, version: string): { exports: unknown; path: string } {
  try {
    return { exports: openAddon(first), path: first };
  } catch (error) {
    const next = error instanceof SystemTooOld && [...buildsFor(version)].find(({ path }) => path !== first);
    if (!next) throw error;
    return { exports: openAddon(next.path), path: next.path };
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
      if (error instanceof SystemTooOld) {
        throw runtimeError(
          `${what} needs a newer system: ${messageOf(error)}. To compile one, run: ${INSTALL_COMMAND}`,
          error,
        );
      }
      const options = ` --force --version ${libtorch.version}${libtorch.cudaBuild ? ' --cuda' : ''}`;
      const fix = process.env.LIBTORCH ? 'Repair that LibTorch, or unset LIBTORCH and run' : 'Run';
      throw runtimeError(`${what} cannot be loaded: ${messageOf(error)}. ${fix}: ${INSTALL_COMMAND}${options}`, error);
    }
  };
  const cudaLoadError = attempt(`The LibTorch in ${libtorch.path}`, () => openLibTorch(libtorch, preload));
  return {
    ...attempt(`The addon ${path}`, () => openFirstAddon(build, libtorch.version)),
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
