// Packs what the GPU tests and benchmark need, Node included, for a machine with no network. See gpu-bundle.sh.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

const root = resolve(__dirname, '..');
const NAME = 'gpu-bundle';
const MAX_MIB = 50;

const SOURCES = [
  ...['CMakeLists.txt', 'LICENSE', 'package.json', 'tsconfig.json', 'vitest.config.mts'],
  ...['bench', 'dist', 'native', 'scripts/npm-packages.ts', 'scripts/python.ts', 'scripts/zip.ts'],
  ...[
    'models/files',
    'models/generate',
    'models/gpu',
    'models/batching/quantised.pt',
    'models/batching/signatures.pt',
    'models/batching/signatures.json',
    'models/exported',
    'models/own',
    'models/quantized',
    'models/sequences',
    'models/state/accumulator.pt',
    'models/values/objects.pt',
    'test/batching/support.ts',
    'test/cli/cli.ts',
    'test/formats/exported/support.ts',
    'test/fuzz',
    'test/generate/support.ts',
    'test/gpu',
    'test/install/machine.ts',
    'test/model/sequence/support.ts',
    'test/native/passes/planned-calls.test.ts',
    'test/native/weights',
    'test/helpers',
  ],
];
const TOOLS = ['vitest', 'fast-check', 'tsx', 'node-api-headers'];

interface LockedPackage {
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
}

/** The folders of the run-time dependencies and the tools, and of all that they depend on. */
function packageFolders(): string[] {
  const locked: Record<string, LockedPackage> = JSON.parse(
    readFileSync(join(root, 'package-lock.json'), 'utf8'),
  ).packages;
  const found = new Set<string>();
  const add = (name: string, from: string): void => {
    const folder = join(from, 'node_modules', name);
    if (!existsSync(join(root, folder))) {
      // What is missing at the top too is an optional package for another platform.
      if (from !== '.') add(name, dirname(from));
    } else if (!found.has(folder)) {
      found.add(folder);
      const { dependencies, optionalDependencies } = locked[folder] ?? {};
      for (const each of Object.keys({ ...dependencies, ...optionalDependencies })) add(each, folder);
    }
  };
  for (const name of [...Object.keys(locked['']?.dependencies ?? {}), ...TOOLS]) add(name, '.');
  // A nested package comes with the one that holds it.
  return [...found].filter((folder) => !folder.includes('/node_modules/'));
}

if (process.platform !== 'linux' || process.arch !== 'x64') {
  throw new Error('The bundle carries this Node and its native packages, so make it on Linux x64.');
}

const stage = join(root, '.cache', NAME);
const archive = `${stage}.tar.xz`;
const links = new Map([...SOURCES, ...packageFolders()].map((path) => [path, join(root, path)]));
links.set('bin/node', process.execPath).set('run', join(__dirname, 'gpu-bundle.sh'));

rmSync(stage, { recursive: true, force: true });
for (const [path, target] of links) {
  mkdirSync(dirname(join(stage, path)), { recursive: true });
  symlinkSync(target, join(stage, path));
}
const options = [
  '--dereference',
  '--owner=0',
  '--group=0',
  '--exclude=__pycache__',
  '--use-compress-program=xz -3 -T0',
];
execFileSync('tar', [...options, '-cf', archive, '-C', dirname(stage), NAME], { stdio: 'inherit' });
rmSync(stage, { recursive: true });

const mebibytes = statSync(archive).size / 2 ** 20;
console.log(`${archive} (${mebibytes.toFixed(1)} MiB)\nOn the GPU machine: tar xf ${NAME}.tar.xz && ${NAME}/run`);
if (mebibytes >= MAX_MIB) throw new Error(`The bundle must stay under ${MAX_MIB} MiB.`);
