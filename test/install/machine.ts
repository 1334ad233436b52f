import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { root, temporaryFolder } from '../helpers/paths.js';

export function writeFiles(folder: string, files: Record<string, string | Buffer>): string {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o755 });
  }
  return folder;
}

/** Starts a program. `ended` gives its exit code and output. */
export function start(command: string, args: string[], { input = '', ...options } = {}) {
  const child = spawn(command, args, options);
  child.stdin.on('error', () => {}).end(input);
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]).then(
    ([stdout, stderr, [code]]) => ({ code, stdout, stderr }),
  );
  return { child, ended };
}

/** A machine with an empty cache, no LIBTORCH, no proxy, and no program but Node and those that a test puts in `bin`. */
export function bareMachine(variables = {}) {
  const home = temporaryFolder();
  const bin = join(home, 'bin');
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'node'));
  // A sanitized addon has a folder of its own, and loads only into a process that has the sanitizer's runtime.
  const { LD_PRELOAD, ASAN_OPTIONS, LSAN_OPTIONS, UBSAN_OPTIONS, LIBTORCH_NODE_BUILD } = process.env;
  const sanitizers = ASAN_OPTIONS && { LD_PRELOAD, ASAN_OPTIONS, LSAN_OPTIONS, UBSAN_OPTIONS, LIBTORCH_NODE_BUILD };
  // fetch refuses port 1 without connecting, so a test that has no index of its own reaches nothing.
  const env = { HOME: home, PATH: bin, LIBTORCH_NODE_INDEX: 'http://127.0.0.1:1/simple', ...sanitizers, ...variables };
  const cache = join(home, '.cache', 'libtorch-node', 'v1', `${process.platform}-${process.arch}`);
  const node = (args: string[], more = {}) => start(process.execPath, args, { cwd: home, env: { ...env, ...more } });
  const list = (folder: string) => (existsSync(join(cache, folder)) ? readdirSync(join(cache, folder)) : []);

  /** Runs only the fetching half of `install`, which does not try to load these tests' fake libraries. */
  function startObtain(request = {}, more = {}) {
    const program = `require(process.argv[1]).obtainLibTorch(JSON.parse(process.argv[2]), async () => {}).then(
      (found) => console.log(JSON.stringify(found)),
      (error) => { console.error(error.code, error.message); process.exitCode = 1; })`;
    return node(['-e', program, join(root, 'dist/install/obtain.js'), JSON.stringify(request)], more);
  }

  async function obtain(request = {}, more = {}) {
    const outcome = await startObtain(request, more).ended;
    return { ...outcome, found: outcome.code === 0 ? JSON.parse(outcome.stdout) : undefined };
  }

  return { home, bin, env, cache, node, list, startObtain, obtain };
}
