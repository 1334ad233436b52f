import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { runPython } from '../../scripts/python.js';

export const root = resolve(__dirname, '..', '..');
export const benchFolder = join(root, '.cache', 'bench');

/** The path of one of the files that bench/export.py writes, such as `mlp.pt`. They are exported when first needed. */
export function benchFile(name: string): string {
  const sources = ['export.py', 'networks.py'].map((file) => readFileSync(join(root, 'bench', file), 'utf8'));
  const digest = createHash('sha256').update(sources.join()).digest('hex');
  const receipt = join(benchFolder, 'exported');
  if (!existsSync(receipt) || readFileSync(receipt, 'utf8') !== digest) {
    runPython('bench/export.py', [benchFolder]);
    writeFileSync(receipt, digest);
  }
  return join(benchFolder, name);
}
