// The Python environment that `export` makes in the cache when --python is not given.
import { hash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { runChild } from '../../install/child.js';
import { say } from '../../install/progress.js';
import { PYTHONS, wheelIndex } from '../../install/sources.js';
import { publish, withWorkspace } from '../../install/workspace.js';
import { cacheFolder } from '../../runtime/cache.js';
import { PACKAGE_ROOT } from '../../runtime/platform.js';
import { TorchError } from '../../support/errors.js';

const REQUIREMENTS = join(PACKAGE_ROOT, 'python', 'requirements.txt');
/** Left out of the requirements file, because it takes gigabytes that few models need. */
const TIMM = 'timm==1.0.32';
/** The pinned packages need Python 3.11. */
const IS_RECENT = 'import sys; sys.exit(sys.version_info < (3, 11))';

const interpreterIn = (folder: string) =>
  join(folder, process.platform === 'win32' ? 'Scripts/python.exe' : 'bin/python');

function failure(problem: string): TorchError {
  return new TorchError('ERR_TORCH_RUNTIME', `${problem} Or give --python an interpreter with torch and transformers.`);
}

async function agrees(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  try {
    return /^(y(es)?)?$/i.test((await terminal.question(`${question} [Y/n] `)).trim());
  } catch {
    // The user pressed Ctrl-D or Ctrl-C.
    return false;
  } finally {
    terminal.close();
  }
}

async function basePython(): Promise<string> {
  for (const python of PYTHONS) if ((await runChild(python, ['-c', IS_RECENT])).ok) return python;
  throw failure('Export needs Python 3.11 or later, and none is on PATH. Install one.');
}

/** The interpreter on PATH, if it has PyTorch. */
export async function usersPython(): Promise<string | undefined> {
  // Importing torch would take seconds.
  const hasTorch = 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))';
  for (const python of PYTHONS) if ((await runChild(python, ['-c', hasTorch])).ok) return python;
  return undefined;
}

function pipArguments(version: string, needsTimm: boolean): string[] {
  const torch = `torch==${version}`;
  // timm needs torchvision, and PyPI's torchvision imports only beside PyPI's torch.
  if (needsTimm) return [`${torch},!=${version}+cpu`, TIMM];
  if (process.platform !== 'linux') return [torch];
  // PyPI's torch for Linux brings gigabytes of CUDA libraries, so take the CPU build from PyTorch's own index.
  // Where only a mirror is reachable, pip tries that index again for every package, so keep the retries few.
  return [`${torch}+cpu`, '--retries', '1', '--find-links', `${wheelIndex(false).replace(/\/$/, '')}/torch/`];
}

/** The environment's interpreter, with the PyTorch of LibTorch's `version`. Making the environment needs consent. */
export async function managedPython(version: string, needsTimm: boolean, hasConsent: boolean): Promise<string> {
  // The folder's name depends on the pins, so that an upgrade of this package never uses an outdated environment.
  const pins = hash('sha256', readFileSync(REQUIREMENTS, 'utf8') + (needsTimm ? TIMM : ''));
  const home = cacheFolder('python', `${version}-${pins.slice(0, 8)}`);
  if (existsSync(interpreterIn(home))) return interpreterIn(home);
  const contents = needsTimm ? 'PyTorch, transformers and timm (several GB)' : 'PyTorch and transformers (about 1 GB)';
  const offer = `Export needs a Python environment with ${contents}.`;
  const base = await basePython();
  if (!hasConsent && !(process.stdin.isTTY && (await agrees(`${offer} Make one in ${home}?`)))) {
    throw failure(`${offer} Add --yes to make one in ${home}.`);
  }
  await withWorkspace(async (workspace) => {
    if (existsSync(interpreterIn(home))) return;
    say(`Making a Python environment in ${home}`);
    const folder = join(workspace, 'python');
    const venv = await runChild(base, ['-m', 'venv', folder]);
    if (!venv.ok) throw failure(`${base} cannot make an environment. On Debian, install python3-venv.`);
    say(`Installing torch ${version} and the exporter's other packages`);
    const install = ['install', '--disable-pip-version-check', '-r', REQUIREMENTS, ...pipArguments(version, needsTimm)];
    // pip shows its own progress, on standard error.
    const pip = await runChild(interpreterIn(folder), ['-m', 'pip', ...install], { stdio: ['ignore', 2, 2] });
    if (!pip.ok) throw failure('pip could not install the packages, for the reason above. Fix that and try again.');
    await publish(folder, home);
  });
  return interpreterIn(home);
}
