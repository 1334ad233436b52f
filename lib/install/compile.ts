import { existsSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { BUILD_FILES, buildsFor, compiledAddonFolder } from '../runtime/builds.js';
import { INSTALL_COMMAND, type LibTorch, SUPPORTED_VERSIONS } from '../runtime/libtorch.js';
import { PACKAGE_ROOT, shellWord } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { lastLine, runChild } from './child.js';
import { say } from './progress.js';
import { publish, withWorkspace } from './workspace.js';

const CMAKE_JS = 'cmake-js@8.0.0';
const CMAKE_JS_SCRIPT = 'cmake-js/bin/cmake-js';
// Each compiler process needs about a gigabyte of memory for LibTorch's headers.
const MAX_COMPILERS = 8;

function cannotCompile(reason: string): TorchError {
  return new TorchError('ERR_TORCH_RUNTIME', `The addon cannot be compiled: ${reason}`);
}

/** cmake-js is large and a prebuild never needs it, so it is not a dependency. It is fetched here if it is missing. */
async function findCmakeJs(scratch: string): Promise<string> {
  try {
    return require.resolve(CMAKE_JS_SCRIPT);
  } catch {
    say(`Fetching ${CMAKE_JS} with npm`);
    const shell = process.platform === 'win32';
    const args = ['install', '--prefix', shell ? shellWord(scratch) : scratch, '--ignore-scripts', '--no-audit'];
    const { ok, stderr } = await runChild('npm', [...args, '--no-global', CMAKE_JS], { shell });
    if (ok) return join(scratch, 'node_modules', CMAKE_JS_SCRIPT);
    throw cannotCompile(`npm could not fetch ${CMAKE_JS} (${lastLine(stderr)}). Add it to your project.`);
  }
}

/** The platform package's LibTorch has none. */
export const hasHeaders = (libtorch: LibTorch): boolean => existsSync(join(libtorch.path, 'include'));

export async function requireHeaders(libtorch: LibTorch): Promise<void> {
  if (!hasHeaders(libtorch))
    throw cannotCompile(`${libtorch.path} has no include folder. Run: ${INSTALL_COMMAND} --force`);
}

/** Builds CMakeLists.txt in `folder`, whose `Release` folder then holds the addon. */
export async function compile(libtorch: LibTorch, folder: string, switches: Record<string, boolean> = {}) {
  await requireHeaders(libtorch);
  if (!(await runChild('cmake', ['--version'])).ok) {
    throw cannotCompile(
      'CMake was not found. Install it and a C++20 compiler (on Debian: apt install cmake g++ make).',
    );
  }
  const cmakeJs = await findCmakeJs(join(folder, 'tools'));
  const defines = Object.entries(switches).map(([name, on]) => `--CD${name}=${on ? 'ON' : 'OFF'}`);
  const compilers = process.env.CMAKE_BUILD_PARALLEL_LEVEL || Math.min(availableParallelism(), MAX_COMPILERS);
  const options = ['--directory', PACKAGE_ROOT, '--out', folder, '--log-level', 'warn', '--parallel', `${compilers}`];
  for (const step of ['configure', 'build']) {
    const args = [cmakeJs, step, ...options, `--CDLIBTORCH_ROOT=${libtorch.path}`, ...defines];
    const { ok } = await runChild(process.execPath, args, { stdio: ['ignore', 2, 2] });
    if (!ok)
      throw cannotCompile(`see the messages above. It takes a C++20 compiler and LibTorch ${SUPPORTED_VERSIONS}.`);
  }
}

/** Compiles an addon into the cache, unless a concurrent install has already compiled one for this LibTorch version. */
export function compileIntoCache(libtorch: LibTorch): Promise<void> {
  return withWorkspace(async (workspace) => {
    const target = compiledAddonFolder(libtorch.version);
    if ([...buildsFor(libtorch.version)].some(({ path }) => path.startsWith(target))) return;
    say(`No prebuilt addon matches LibTorch ${libtorch.version} here. Compiling one, which takes a few minutes`);
    await compile(libtorch, workspace);
    const finished = join(workspace, 'addon');
    await mkdir(finished);
    for (const file of BUILD_FILES) await copyFile(join(workspace, 'Release', file), join(finished, file));
    await publish(finished, target);
  });
}
