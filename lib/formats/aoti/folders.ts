import { existsSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';

/** The addon makes and removes these. An exit can cut it short, and a GPU's package needs its files to the end. */
const folders = new Set<string>();

function removeAll(): void {
  for (const folder of folders) {
    try {
      rmSync(folder, { recursive: true, force: true, maxRetries: 3, retryDelay: 10 });
    } catch {
      // A throw here would change the exit status.
    }
  }
}

export function newFolderName(): string {
  return resolve(tmpdir(), `libtorch-node-${crypto.randomUUID()}`);
}

export function removeAtExit(folder: string): void {
  if (folders.size === 0) process.on('exit', removeAll);
  folders.add(folder);
}

/** Call it when the load has ended, well or not. */
export function forgetIfRemoved(folder: string): void {
  if (!existsSync(folder) && folders.delete(folder) && folders.size === 0) process.off('exit', removeAll);
}
