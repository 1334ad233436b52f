import { join } from 'node:path';
import { findBuild, namedBuildFolder, needsNewerSystem } from '../runtime/builds.js';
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

/** Undefined where the LibTorch loads, or cannot be tried yet, and an addon must be compiled for it. */
async function probe(libtorch: LibTorch, mayCompile: boolean): Promise<Omit<Installed, 'torchvision'> | undefined> {
  if (mayCompile && !findBuild(libtorch.version)) return undefined;
  const env = { ...process.env, LIBTORCH: libtorch.path };
  const { ok, stdout, stderr } = await runChild(process.execPath, [join(__dirname, 'probe.js')], { env });
  if (ok) return JSON.parse(stdout);
  if (mayCompile && needsNewerSystem(stderr) && /libtorch.node\.node/.test(stderr)) return undefined;
  throw new TorchError('ERR_TORCH_RUNTIME', `${describeLibTorch(libtorch)} does not load here: ${stderr.trim()}`);
}

async function accept(libtorch: LibTorch): Promise<void> {
  requireSupported(libtorch.version);
  // Without an addon it is tried after the compile, so that a missing compiler does not cost the download.
  await probe(libtorch, true);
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
  let loaded = await probe(libtorch, true);
  if (!loaded) {
    const folder = namedBuildFolder();
    await (folder ? compile(libtorch, folder) : compileIntoCache(libtorch));
    loaded = (await probe(libtorch, false)) as Omit<Installed, 'torchvision'>;
  }
  return { ...loaded, torchvision: hasTorchvision(libtorch) };
}
