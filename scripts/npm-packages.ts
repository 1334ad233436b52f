import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/**
 * The node_modules folder of some npm packages that are too large to be devDependencies, such as a benchmark's peer.
 * They are installed when first needed, and again when the list changes.
 */
export function installedPackages(name: string, packages: string[], options: string[] = []): string {
  const folder = resolve(__dirname, '..', '.cache', 'packages', name);
  const receipt = join(folder, 'installed.txt');
  if (!existsSync(receipt) || readFileSync(receipt, 'utf8') !== packages.join()) {
    const install = ['install', '--prefix', folder, '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
    execFileSync('npm', [...install, ...options, ...packages], { stdio: ['ignore', 2, 2] });
    writeFileSync(receipt, packages.join());
  }
  return join(folder, 'node_modules');
}
