import { join } from 'node:path';
import { findBuild, namedBuildFolder } from '../runtime/builds.js';
import { describeLibTorch, type LibTorch, libTorchFromEnvironment, SUPPORTED_VERSIONS } from '../runtime/libtorch.js';
import type { LoadedAddon } from '../runtime/load-addon.js';
import { lacksGlibc, NEEDS_GLIBC } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { runChild } from './child.js';
import { compile, compileIntoCache, requireHeaders } from './compile.js';
import { fits, type InstallRequest, obtainLibTorch } from './obtain.js';
import { hasTorchvision } from './packages.js';
import type { ProbeResult } from './probe.js';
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

/** Opens the LibTorch and its addon in a child process. */
async function probe(libtorch: LibTorch): Promise<ProbeResult> {
  const env = { ...process.env, LIBTORCH: libtorch.path };
  const { ok, stdout, stderr } = await runChild(process.execPath, [join(__dirname, 'probe.js')], { env });
  return ok ? JSON.parse(stdout) : { failure: stderr.trim(), isSystemTooOld: false };
}

function requireLoaded(libtorch: LibTorch, result: ProbeResult): Omit<Installed, 'torchvision'> {
  if ('addon' in result) return result;
  throw new TorchError('ERR_TORCH_RUNTIME', `${describeLibTorch(libtorch)} does not load here: ${result.failure}`);
}

/** Undefined if an addon must be compiled first, because there is none for this LibTorch or for so old a system. */
async function probeWithPresentAddon(libtorch: LibTorch) {
  if (!findBuild(libtorch.version)) return undefined;
  const result = await probe(libtorch);
  return 'failure' in result && result.isSystemTooOld ? undefined : requireLoaded(libtorch, result);
}

async function requireUsable(libtorch: LibTorch): Promise<void> {
  requireSupported(libtorch.version);
  // A LibTorch that has no addon yet is accepted untested, so that the download is kept even if the compile fails.
  if (!(await probeWithPresentAddon(libtorch))) await requireHeaders(libtorch);
}

function namedLibTorch(request: InstallRequest): LibTorch | undefined {
  const named = request.from === undefined && !request.force ? libTorchFromEnvironment() : undefined;
  if (named && fits(named, request) && (!request.withTorchvision || hasTorchvision(named))) return named;
  if (process.env.LIBTORCH) say('LIBTORCH is set and comes first: unset it to use what is installed now');
  return undefined;
}

/** Installs a LibTorch and an addon, and verifies that they load together. */
export async function install(request: InstallRequest): Promise<Installed> {
  if (request.version !== undefined) requireSupported(request.version);
  if (request.cuda && process.platform === 'darwin') {
    throw new TorchError('ERR_TORCH_ARGUMENT', 'PyTorch has no CUDA build for macOS. Leave out --cuda.');
  }
  if (lacksGlibc()) throw new TorchError('ERR_TORCH_RUNTIME', NEEDS_GLIBC);
  const libtorch = namedLibTorch(request) ?? (await obtainLibTorch(request, requireUsable));
  requireSupported(libtorch.version);
  let loaded = await probeWithPresentAddon(libtorch);
  if (!loaded) {
    const folder = namedBuildFolder();
    await (folder ? compile(libtorch, folder) : compileIntoCache(libtorch));
    loaded = requireLoaded(libtorch, await probe(libtorch));
  }
  return { ...loaded, torchvision: hasTorchvision(libtorch) };
}
