import { existsSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';

/**
 * The temporary folders to remove at exit. The addon normally removes them, but an exit can interrupt a load, and a GPU
 * package needs its files for as long as it is loaded.
 */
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

/** Call this after the load succeeds or fails. */
export function forgetIfRemoved(folder: string): void {
  if (!existsSync(folder) && folders.delete(folder) && folders.size === 0) process.off('exit', removeAll);
}
