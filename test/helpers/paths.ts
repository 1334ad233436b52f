import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { extname, join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';

export const root = resolve(__dirname, '..', '..');

/** `models/NAME.pt`, or `models/NAME` where the name has an extension. */
export function modelPath(name: string): string {
  return resolve(root, 'models', extname(name) ? name : `${name}.pt`);
}

/** A new folder, removed when the current test ends. */
export function temporaryFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'libtorch-node-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
