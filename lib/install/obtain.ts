import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type CachedLibTorch, type CacheEntry, cachedLibTorches, cacheFolder, ENTRY_FILE } from '../runtime/cache.js';
import { DEFAULT_VERSION, describeLibTorch, type LibTorch, libTorchIn } from '../runtime/libtorch.js';
import { namesIn } from '../runtime/platform.js';
import { packagedLibTorch } from '../runtime/platform-package.js';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { lastLine, runChild } from './child.js';
import { download } from './download.js';
import { hasTorchvision, type Staging, stageTorch, stageTorchvision, torchRequirement } from './packages.js';
import { say } from './progress.js';
import { defaultSources, fetchWheel, folderSource, indexSource, PYTHONS } from './sources.js';
import { publish, withWorkspace } from './workspace.js';

export interface InstallRequest {
  version?: string | undefined;
  /** If undefined, an installed build of either kind is used, and otherwise the CPU build is fetched. */
  cuda?: boolean | undefined;
  /** A wheel, a zip, an unpacked LibTorch, a folder of wheels, or the address of an archive or an index. */
  from?: string | undefined;
  withTorchvision?: boolean | undefined;
  /** Fetch LibTorch even if the machine already has it. */
  force?: boolean | undefined;
}

/** Rejects for a LibTorch that must not be used. It is called before the cache changes. */
export type AcceptLibTorch = (libtorch: LibTorch) => Promise<void>;

export function fits({ version, cudaBuild }: LibTorch, request: InstallRequest): boolean {
  return version === (request.version ?? version) && cudaBuild === (request.cuda ?? cudaBuild);
}

function requireFit(found: LibTorch, request: InstallRequest): void {
  if (fits(found, request)) return;
  const wanted = { version: request.version ?? found.version, cudaBuild: request.cuda ?? found.cudaBuild };
  const message = `The source holds ${describeLibTorch(found)}, but ${describeLibTorch(wanted)} was asked for.`;
  throw new TorchError('ERR_TORCH_ARGUMENT', message);
}

async function writeEntry(folder: string, libtorch: string, workspace: string): Promise<void> {
  const entry: CacheEntry = { libtorch, chosenAt: Date.now() };
  await writeFile(join(workspace, ENTRY_FILE), JSON.stringify(entry));
  await mkdir(folder, { recursive: true });
  await rename(join(workspace, ENTRY_FILE), join(folder, ENTRY_FILE));
}

async function useInPlace(libtorch: LibTorch, workspace: string): Promise<LibTorch> {
  const name = `link-${createHash('sha256').update(libtorch.path).digest('hex').slice(0, 16)}`;
  await writeEntry(cacheFolder('libtorch', name), libtorch.path, workspace);
  return libtorch;
}

async function* installedPyTorches(): AsyncGenerator<LibTorch | undefined> {
  yield packagedLibTorch();
  for (const prefix of [process.env.VIRTUAL_ENV, process.env.CONDA_PREFIX]) {
    if (prefix) yield libTorchIn(prefix);
  }
  // Importing torch would take seconds.
  const script = 'import importlib.util as u; print(u.find_spec("torch").origin)';
  for (const python of PYTHONS) {
    const { ok, stdout } = await runChild(python, ['-c', script], { cwd: tmpdir() });
    if (ok) yield libTorchIn(dirname(lastLine(stdout)));
  }
}

async function isAccepted(libtorch: LibTorch, accept: AcceptLibTorch): Promise<boolean> {
  try {
    await accept(libtorch);
    return true;
  } catch (error) {
    say(`Passing over ${libtorch.path}: ${messageOf(error)}`);
    return false;
  }
}

function stagingIn(workspace: string, cuda: boolean | undefined, version: string): Staging {
  return { sources: defaultSources(cuda === true, version), workspace, folder: join(workspace, 'entry') };
}

async function addTorchvision({ folder, found }: CachedLibTorch, workspace: string): Promise<void> {
  const staging = stagingIn(workspace, found.cudaBuild, found.version);
  await stageTorchvision(found, staging);
  // The `torchvision` folder is what marks torchvision as installed, so it is moved last.
  for (const name of namesIn(staging.folder).reverse()) await publish(join(staging.folder, name), join(folder, name));
}

async function reuse(
  request: InstallRequest,
  accept: AcceptLibTorch,
  workspace: string,
  askPython: boolean,
): Promise<LibTorch | undefined> {
  const lacksVision = (libtorch: LibTorch) => request.withTorchvision && !hasTorchvision(libtorch);
  for (const entry of cachedLibTorches()) {
    const { found } = entry;
    // torchvision is never added to a LibTorch outside the cache, since that folder belongs to the user.
    if (!fits(found, request) || (lacksVision(found) && isAbsolute(entry.libtorch))) continue;
    if (!(await isAccepted(found, accept))) continue;
    if (lacksVision(found)) await addTorchvision(entry, workspace);
    await writeEntry(entry.folder, entry.libtorch, workspace);
    return found;
  }
  for await (const found of askPython ? installedPyTorches() : []) {
    if (found && fits(found, request) && !lacksVision(found) && (await isAccepted(found, accept))) {
      return useInPlace(found, workspace);
    }
  }
  return undefined;
}

/** The torch wheel or LibTorch zip, and the sources of the wheels that go with it. */
async function findArchive(request: InstallRequest, workspace: string): Promise<[string, Staging]> {
  const { from, cuda, version = DEFAULT_VERSION } = request;
  const staging = stagingIn(workspace, cuda, version);
  const choose = async (sources: Staging['sources'], build: boolean | undefined): Promise<[string, Staging]> => [
    await fetchWheel(torchRequirement('torch', version, build), sources, workspace),
    { ...staging, sources },
  ];
  if (from === undefined) return choose(staging.sources, cuda ?? false);
  if (/^https?:\/\//i.test(from) && URL.canParse(from)) {
    const url = new URL(from);
    if (/\.(whl|zip)$/i.test(url.pathname)) return [await download(url, workspace), staging];
    return choose([indexSource(url)], cuda);
  }
  const stats = statSync(from, { throwIfNoEntry: false });
  if (!stats) throw new TorchError('ERR_TORCH_ARGUMENT', `--from ${from}: there is no such file or folder.`);
  if (stats.isDirectory()) return choose([folderSource(resolve(from))], cuda);
  return [resolve(from), { ...staging, sources: [folderSource(dirname(resolve(from))), ...staging.sources] }];
}

async function fetchIntoCache(request: InstallRequest, accept: AcceptLibTorch, workspace: string): Promise<LibTorch> {
  const [archive, staging] = await findArchive(request, workspace);
  const staged = await stageTorch(archive, staging, (found) => requireFit(found, request));
  if (request.withTorchvision) await stageTorchvision(staged, staging);
  await accept(staged);
  const inner = relative(staging.folder, staged.path);
  await writeEntry(staging.folder, inner, workspace);
  const target = cacheFolder('libtorch', `${staged.version}+${staged.cudaBuild ? 'cuda' : 'cpu'}`);
  await publish(staging.folder, target);
  return { ...staged, path: join(target, inner) };
}

/** Makes the requested LibTorch the cache's first choice, and fetches it only if the machine has none that fits. */
export function obtainLibTorch(
  request: InstallRequest,
  accept: AcceptLibTorch,
  { askPython = true } = {},
): Promise<LibTorch> {
  return withWorkspace(async (workspace) => {
    if (request.from === undefined) {
      const pinned = { ...request, version: request.version ?? DEFAULT_VERSION };
      const present = request.force ? undefined : await reuse(pinned, accept, workspace, askPython);
      return present ?? fetchIntoCache(pinned, accept, workspace);
    }
    const from = request.from.startsWith('file:') ? fileURLToPath(request.from) : request.from;
    const unpacked = libTorchIn(from);
    if (!unpacked) return fetchIntoCache({ ...request, from }, accept, workspace);
    requireFit(unpacked, request);
    if (request.withTorchvision && !hasTorchvision(unpacked)) {
      const message = `There is no torchvision beside ${unpacked.path}. Install it there with pip, or leave out --from.`;
      throw new TorchError('ERR_TORCH_ARGUMENT', message);
    }
    await accept(unpacked);
    return useInPlace(unpacked, workspace);
  });
}
