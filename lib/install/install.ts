import { join } from 'node:path';
import { findBuild, namedBuildFolder, SystemTooOld } from '../runtime/builds.js';
import { describeLibTorch, type LibTorch, libTorchFromEnvironment, SUPPORTED_VERSIONS } from '../runtime/libtorch.js';
import type { LoadedAddon } from '../runtime/load-addon.js';
import { lacksGlibc, NEEDS_GLIBC } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { runChild } from './child.js';
import { compile, compileIntoCache } from './compile.js';
import { fits, type InstallRequest, obtainLibTorch } from './obtain.js';
import { hasTorchvision } from './packages.js';
import { say } from './progress.js';
import { compareVersions } from './requirements.js';

export interface Installed {
  libtorch: LoadedAddon['libtorch'];
  /** The addon's file. */
  addon: string;
  torchvision: boolean;
}

function requireSupported(version: string): void {
  if (compareVersions(version, '2.11') >= 0) return;
  throw new TorchError(
    'ERR_TORCH_ARGUMENT',
    `LibTorch ${version} is too old: use ${SUPPORTED_VERSIONS}. They also load the models that older releases saved.`,
  );
}

type Loaded = Omit<Installed, 'torchvision'>;

/** Opens the LibTorch and its addon in a process of their own. */
async function probe(libtorch: LibTorch): Promise<Loaded> {
  const env = { ...process.env, LIBTORCH: libtorch.path };
  const { ok, stdout, stderr } = await runChild(process.execPath, [join(__dirname, 'probe.js')], { env });
  if (ok) return JSON.parse(stdout);
  const cause = stdout.trim() === SystemTooOld.name ? new SystemTooOld(stderr) : undefined;
  const message = `${describeLibTorch(libtorch)} does not load here: ${stderr.trim()}`;
  throw new TorchError('ERR_TORCH_RUNTIME', message, { cause });
}

/** Undefined where an addon must be compiled first: there is none for this LibTorch, or none for so old a system. */
async function probeWithPresentAddon(libtorch: LibTorch): Promise<Loaded | undefined> {
  if (!findBuild(libtorch.version)) return undefined;
  try {
    return await probe(libtorch);
  } catch (error) {
    if ((error as Error).cause instanceof SystemTooOld) return undefined;
    throw error;
  }
}

async function accept(libtorch: LibTorch): Promise<void> {
  requireSupported(libtorch.version);
  // Without an addon it is tried after the compile, so that a missing compiler does not cost the download.
  await probeWithPresentAddon(libtorch);
}

function namedLibTorch(request: InstallRequest): LibTorch | undefined {
  const named = request.from === undefined && !request.force ? libTorchFromEnvironment() : undefined;
  if (named && fits(named, request) && (!request.withTorchvision || hasTorchvision(named))) return named;
  if (process.env.LIBTORCH) say('LIBTORCH is set and comes first: unset it to use what is installed now');
  return undefined;
}

/** Leaves the machine with a LibTorch and an addon that have been seen to load together. */
export async function install(request: InstallRequest): Promise<Installed> {
  if (request.version !== undefined) requireSupported(request.version);
  if (request.cuda && process.platform === 'darwin') {
    throw new TorchError('ERR_TORCH_ARGUMENT', 'PyTorch has no CUDA build for macOS. Leave out --cuda.');
  }
  if (lacksGlibc()) throw new TorchError('ERR_TORCH_RUNTIME', NEEDS_GLIBC);
  const libtorch = namedLibTorch(request) ?? (await obtainLibTorch(request, accept));
  requireSupported(libtorch.version);
  let loaded = await probeWithPresentAddon(libtorch);
  if (!loaded) {
    const folder = namedBuildFolder();
    await (folder ? compile(libtorch, folder) : compileIntoCache(libtorch));
    loaded = await probe(libtorch);
  }
  return { ...loaded, torchvision: hasTorchvision(libtorch) };
}
