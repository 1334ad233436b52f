// The files of the library's own package.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../../lib/runtime/platform.js';

export const MANIFEST = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));

/**
 * Only this copy of the manifest names the platforms' packages. If the checkout's did, its install would ask a public
 * registry for those names, whoever had published them.
 */
export function stageLibrary(platformPackages: string[], folder: string): void {
  const { scripts, devDependencies, allowScripts, ...manifest } = MANIFEST;
  manifest.files = manifest.files.filter((name: string) => name !== 'prebuilds');
  manifest.optionalDependencies = {
    ...manifest.optionalDependencies,
    ...Object.fromEntries(platformPackages.map((name) => [name, manifest.version])),
  };
  for (const name of [...manifest.files, 'README.md', 'LICENSE']) {
    if (!name.startsWith('!')) cpSync(join(PACKAGE_ROOT, name), join(folder, name), { recursive: true });
  }
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
}
