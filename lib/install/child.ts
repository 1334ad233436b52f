import { type SpawnOptions, spawn } from 'node:child_process';

export interface ChildResult {
  ok: boolean;
  stdout: string;
  stderr: string;
}

/** Runs a program until it exits. It never rejects: a program that cannot start also gives `ok: false`. */
export function runChild(command: string, args: string[], options: SpawnOptions = {}): Promise<ChildResult> {
  return new Promise((resolve) => {
    const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], windowsHide: true, ...options });
    const stop = () => child.kill();
    process.prependOnceListener('exit', stop);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name]?.setEncoding('utf8').on('data', (text: string) => {
        output[name] += text;
      });
    }
    child.on('error', (error) => {
      output.stderr += error.message;
    });
    child.on('close', (code, signal) => {
      process.off('exit', stop);
      if (signal) output.stderr += `\nStopped by ${signal}`;
      resolve({ ok: code === 0, ...output });
    });
  });
}

export function lastLine(text: string): string {
  return text.trim().split('\n').at(-1)?.trim() ?? '';
}
