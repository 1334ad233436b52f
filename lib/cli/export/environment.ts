// The Python environment that `export` keeps in our cache, for those who give it none.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { lastLine, runChild } from '../../install/child.js';
import { progress, say } from '../../install/progress.js';
import { PYTHONS, wheelIndex } from '../../install/sources.js';
import { publish, withWorkspace } from '../../install/workspace.js';
import { cacheFolder } from '../../runtime/cache.js';
import { TorchError } from '../../support/errors.js';

const IS_RECENT = 'import sys; sys.exit(sys.version_info < (3, 10))';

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
    // Ctrl-D, or Ctrl-C.
    return false;
  } finally {
    terminal.close();
  }
}

async function basePython(): Promise<string> {
  for (const python of PYTHONS) if ((await runChild(python, ['-c', IS_RECENT])).ok) return python;
  throw failure('Export needs Python 3.10 or later, and none is on PATH. Install one.');
}

async function pipInstall(python: string, packages: string[], options: string[]) {
  const startedAt = Date.now();
  const meter = progress(() => `Installing ${packages.join(', ')}: ${Math.round((Date.now() - startedAt) / 1000)} s`);
  const timer = setInterval(meter.update, 1000);
  const outcome = await runChild(python, [
    '-m',
    'pip',
    'install',
    '--disable-pip-version-check',
    ...packages,
    ...options,
  ]);
  clearInterval(timer);
  meter.finish();
  return outcome;
}

/** Linux's default wheel of PyTorch brings gigabytes of CUDA, so the CPU build is asked for. */
function attempts(version: string, needsTimm: boolean): [packages: string[], options: string[]][] {
  const others = ['transformers>=5', ...(needsTimm ? ['timm'] : [])];
  const plain = [`torch==${version}`, ...others];
  if (process.platform !== 'linux') return [[plain, []]];
  const fromIndex = ['--extra-index-url', wheelIndex(false), '--retries', '1'];
  const forCpu = [`torch==${version}+cpu`, ...others];
  // PyPI's torchvision, which timm needs, imports only beside PyPI's torch.
  if (needsTimm) return [[[...plain, `torch!=${version}+cpu`], []]];
  return [
    [forCpu, []],
    [forCpu, fromIndex],
  ];
}

/** Its PyTorch is as new as the LibTorch that will run the file. It is made only with the user's consent. */
export async function managedPython(version: string, needsTimm: boolean, hasConsent: boolean): Promise<string> {
  const home = cacheFolder('python', needsTimm ? `${version}-timm` : version);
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
    let outcome = await runChild(base, ['-m', 'venv', folder]);
    if (!outcome.ok) throw failure(`${base} cannot make an environment. On Debian, install python3-venv.`);
    for (const [packages, options] of attempts(version, needsTimm)) {
      outcome = await pipInstall(interpreterIn(folder), packages, options);
      if (outcome.ok) return await publish(folder, home);
    }
    throw failure(`pip could not install them: ${lastLine(outcome.stderr)}`);
  });
  return interpreterIn(home);
}
