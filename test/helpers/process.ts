import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { root } from './paths.js';

interface Options {
  env?: Record<string, string | undefined>;
  nodeArgs?: string[];
  timeout?: number;
}

/**
 * Runs the body of an async function in a new Node process, where `torch` is the package and `modelPath` is defined.
 * A process that does not end by itself is killed, and `signal` says so.
 */
export function runNode(source: string, { nodeArgs = [], ...options }: Options = {}) {
  const program = `
    const torch = require(${JSON.stringify(join(root, 'dist', 'index.js'))});
    const modelPath = (name) => path.resolve('models', path.extname(name) ? name : name + '.pt');
    (async () => { ${source}\n })();`;
  return runNodeWith([...nodeArgs, '-e', program], options);
}

/** Runs Node with these arguments, from the repository root. */
export async function runNodeWith(args: string[], { env = {}, timeout = 60_000 }: Omit<Options, 'nodeArgs'> = {}) {
  const child = spawn(process.execPath, args, {
    cwd: root,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout,
    killSignal: 'SIGKILL',
  });
  const [stdout, stderr, [code, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code, signal, stdout, stderr };
}
