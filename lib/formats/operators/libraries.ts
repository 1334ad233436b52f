import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { addon } from '../../bridge/addon.js';
import { loadAddon } from '../../runtime/load-addon.js';
import { openWithoutPython } from './empty-library.js';

const NO_OPERATOR_LIBRARY = /^lib(torch(_\w+)?|shm)\.so|\.node$/;

const TRIAL = `
  const [opener, path, ...earlier] = process.argv.slice(1);
  const { openWithoutPython } = require(opener);
  for (const each of earlier) try { openWithoutPython(each); } catch {}
  try { openWithoutPython(path); } catch {}`;

function isSameLibrary(first: string, second: string): boolean {
  const [a, b] = [statSync(first), statSync(second)];
  if (a.dev === b.dev && a.ino === b.ino) return true;
  return a.size === b.size && readFileSync(first).equals(readFileSync(second));
}

/** A library that defines an operator again throws inside the loader, which cannot recover. So a child tries first. */
function refuseClash(path: string, earlier: readonly string[]): void {
  const args = ['-e', TRIAL, require.resolve('./empty-library.js'), path, ...earlier];
  const env = { ...process.env, LIBTORCH: loadAddon().libtorch.path, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' };
  const { signal, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8', timeout: 60_000 });
  if (signal !== 'SIGABRT' && signal !== 'SIGSEGV') return;
  const twice = /register an operator \(([\w:.]+)|register the namespace (\w+)/.exec(stderr);
  const clash = twice ? `it defines ${twice[1] ?? `${twice[2]}::`} again after` : 'it crashes when it is loaded after';
  throw new Error(`${clash} ${earlier.join(', ')}, and a process can use only one of them`);
}

/** Opens an operator library for good, unless it or a copy of it is open. Throws a plain Error with the reason. */
export function openOperatorLibrary(path: string): void {
  if (!existsSync(path)) throw new Error('there is no such file');
  let settled = false;
  while (!settled) {
    const open = addon().librariesUsingTorch();
    const earlier = open.filter((each) => !NO_OPERATOR_LIBRARY.test(basename(each)) && existsSync(each));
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
