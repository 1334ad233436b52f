// Writes packages/*.tgz: this platform's LibTorch and addon, and the library, which names every platform's package that
// is in that folder. With --library it writes only the library, for packages that other machines have made.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hasHeaders } from '../lib/install/compile.js';
import { megabytes } from '../lib/install/progress.js';
import { cachedLibTorches } from '../lib/runtime/cache.js';
import { DEFAULT_VERSION, type LibTorch, libTorchFromEnvironment } from '../lib/runtime/libtorch.js';
import { namesIn, PACKAGE_ROOT, shellWord } from '../lib/runtime/platform.js';
import { MANIFEST, stageLibrary } from './packages/library.js';
import { stagePlatformPackage } from './packages/platform.js';

const out = join(PACKAGE_ROOT, 'packages');
const suffix = `-${MANIFEST.version}.tgz`;

function pack(stage: (folder: string) => void): void {
  const folder = mkdtempSync(join(out, 'stage-'));
  try {
    stage(folder);
    const shell = process.platform === 'win32';
    const args = ['pack', '--silent', '--pack-destination', shell ? shellWord(out) : out];
    const file = execFileSync('npm', args, { cwd: folder, shell, encoding: 'utf8' }).trim();
    console.log(`packages/${file} (${megabytes(statSync(join(out, file)).size)})`);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function cpuLibTorch(): LibTorch {
  const cached = cachedLibTorches().map(({ found }) => found);
  const found =
    libTorchFromEnvironment() ??
    cached.find((each) => each.version === DEFAULT_VERSION && !each.cudaBuild && hasHeaders(each));
  if (!found) throw new Error('The cache has no CPU build of LibTorch. Run: node dist/cli/main.js install --no-cuda');
  return found;
}

mkdirSync(out, { recursive: true });
if (!process.argv.includes('--library'))
  pack((folder) => stagePlatformPackage(cpuLibTorch(), MANIFEST.version, folder));
const names = namesIn(out).flatMap((file) => (file.endsWith(suffix) ? file.slice(0, -suffix.length) : []));
pack((folder) =>
  stageLibrary(
    names.filter((name) => name !== MANIFEST.name),
    folder,
  ),
);
