import { execFileSync } from 'node:child_process';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

const root = resolve(__dirname, '..');
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'libtorch-node', 'python');
const cpuWheelIndex = 'https://download.pytorch.org/whl/cpu';

/**
 * The interpreter of the environment that scripts/python/NAME.txt describes (or NAME.conda.txt, for packages from
 * conda-forge), made if it is missing or out of date.
 */
export function python(name: string): string {
  const condaList = join(__dirname, 'python', `${name}.conda.txt`);
  const fromConda = existsSync(condaList);
  const requirements = fromConda ? condaList : join(__dirname, 'python', `${name}.txt`);
  const wanted = withIncludes(requirements);
  const folder = join(cache, name);
  const interpreter = join(folder, 'bin', 'python');
  // Written last, so an interrupted install does not count.
  const receipt = join(folder, 'installed.txt');
  const isCurrent = () => existsSync(interpreter) && readIfPresent(receipt) === wanted;

  if (isCurrent()) return interpreter;
  withLock(`${folder}.lock`, () => {
    if (isCurrent()) return;
    console.error(`Making the Python environment '${name}' in ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    (fromConda ? installWithMicromamba : installWithPip)(folder, requirements);
    writeFileSync(receipt, wanted);
  });
  return interpreter;
}

/** Runs a Python file of this repository as a module, in the environment its `# environment: NAME` line names. */
export function runPython(file: string, args: string[] = []): void {
  const environment = /^# environment: (\S+)$/m.exec(readFileSync(join(root, file), 'utf8'))?.[1] ?? 'cpu';
  run(python(environment), ['-m', file.replace(/\.py$/, '').replaceAll(/[\\/]/g, '.'), ...args]);
}

/** A list's text, with that of each list that it includes by `-r`. */
function withIncludes(list: string): string {
  return readFileSync(list, 'utf8').replace(/^-r (\S+)$/gm, (_, other) => withIncludes(join(dirname(list), other)));
}

function installWithPip(folder: string, requirements: string): void {
  run(process.env.PYTHON || 'python3', ['-m', 'venv', folder]);
  const install = (...options: string[]) =>
    run(join(folder, 'bin', 'python'), ['-m', 'pip', 'install', '-q', '--no-compile', '-r', requirements, ...options]);
  try {
    install();
  } catch (error) {
    if (!readFileSync(requirements, 'utf8').includes('+cpu')) throw error;
    console.error(`Trying again with ${cpuWheelIndex}`);
    install('--extra-index-url', cpuWheelIndex);
  }
}

function installWithMicromamba(folder: string, requirements: string): void {
  try {
    run('micromamba', ['create', '-qy', '-p', folder, '--override-channels', '-c', 'conda-forge', '-f', requirements]);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    throw new Error(`${requirements} lists conda-forge packages. Install micromamba and put it on PATH.`);
  }
}

/** Output goes to stderr, which leaves stdout to the caller's own results. */
function run(command: string, args: string[]): void {
  // TorchScript writes a module's constants in the order of a set, so a fixed seed makes its files repeatable.
  execFileSync(command, args, { cwd: root, env: { ...process.env, PYTHONHASHSEED: '0' }, stdio: ['ignore', 2, 2] });
}

function withLock(lock: string, work: () => void): void {
  mkdirSync(cache, { recursive: true });
  // Linking a finished file means that nobody sees a lock without its owner's id.
  const claim = `${lock}.${process.pid}`;
  writeFileSync(claim, String(process.pid));
  while (!tryLink(claim, lock)) {
    const owner = readIfPresent(lock);
    if (owner !== undefined && !isRunning(Number(owner))) rmSync(lock, { force: true });
    else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  }
  rmSync(claim);
  try {
    work();
  } finally {
    rmSync(lock, { force: true });
  }
}

function tryLink(from: string, to: string): boolean {
  try {
    linkSync(from, to);
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  }
}

function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code;
