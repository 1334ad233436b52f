import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { addon } from '../../bridge/addon.js';
import { loadAddon } from '../../runtime/load-addon.js';
import { openWithoutPython } from './without-python.js';

const NOT_AN_OPERATOR_LIBRARY = /^lib(torch(_\w+)?|shm)\.so|\.node$/;

const CHILD_SCRIPT = `
  const [opener, path, ...earlier] = process.argv.slice(1);
  const { openWithoutPython } = require(opener);
  for (const each of earlier) try { openWithoutPython(each); } catch {}
  try { openWithoutPython(path); } catch {}`;

function isSameLibrary(first: string, second: string): boolean {
  const [a, b] = [statSync(first), statSync(second)];
  if (a.dev === b.dev && a.ino === b.ino) return true;
  return a.size === b.size && readFileSync(first).equals(readFileSync(second));
}

/**
 * A library that redefines an operator throws inside the system's loader, which aborts. So a child process tries it.
 */
function refuseClash(path: string, earlier: readonly string[]): void {
  const args = ['-e', CHILD_SCRIPT, require.resolve('./without-python.js'), path, ...earlier];
  const env = { ...process.env, LIBTORCH: loadAddon().libtorch.path, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' };
  const { signal, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8', timeout: 60_000 });
  if (signal !== 'SIGABRT' && signal !== 'SIGSEGV') return;
  // These are LibTorch's messages, which are all that an aborted process leaves behind.
  const twice = /register an operator \(([\w:.]+)|register the namespace (\w+)/.exec(stderr);
  const clash = twice ? `it defines ${twice[1] ?? `${twice[2]}::`} again after` : 'it crashes when it is loaded after';
  throw new Error(`${clash} ${earlier.join(', ')}, and a process can use only one of them`);
}

/** Opens an operator library permanently, unless it or a copy is already open. Throws a plain Error with the reason. */
export function openOperatorLibrary(path: string): void {
  if (!existsSync(path)) throw new Error('there is no such file');
  let settled = false;
  while (!settled) {
    const open = addon().librariesUsingTorch();
    const earlier = open.filter((each) => !NOT_AN_OPERATOR_LIBRARY.test(basename(each)) && existsSync(each));
    if (earlier.some((each) => isSameLibrary(each, path))) return;
    if (earlier.length > 0) refuseClash(path, earlier);
    let failure: unknown;
    settled = addon().openIfUnchanged(open.length, () => {
      try {
        openWithoutPython(path);
      } catch (error) {
        failure = error;
      }
    });
    if (failure) throw failure;
  }
}
