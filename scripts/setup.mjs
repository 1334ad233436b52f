// Brings a checkout up to date: npm packages, TypeScript, LibTorch and the addon. Plain JavaScript, because it runs
// before node_modules exists. It writes to stderr only, and nothing when there is nothing to do.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const require = createRequire(import.meta.url);

/** @param {string} file */
const readIfPresent = (file) => (existsSync(file) ? readFileSync(file, 'utf8') : undefined);

/**
 * @param {string} title
 * @param {() => unknown} work
 */
async function step(title, work) {
  console.error(`setup: ${title}`);
  const startedAt = Date.now();
  await work();
  console.error(`setup: done in ${((Date.now() - startedAt) / 1000).toFixed(1)} s`);
}

/**
 * @param {string} command
 * @param {string[]} args
 */
function run(command, args) {
  const shell = process.platform === 'win32' && command === 'npm';
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], shell });
  if (status !== 0) throw error ?? new Error(`${[command, ...args].join(' ')} failed`);
}

/**
 * Does `work` unless it last finished with the same inputs.
 * @param {string} stampFile
 * @param {unknown} inputs
 * @param {boolean} hasOutput
 * @param {() => Promise<void>} work
 */
async function unlessCurrent(stampFile, inputs, hasOutput, work) {
  const stamp = JSON.stringify(inputs);
  if (hasOutput && readIfPresent(stampFile) === stamp) return;
  rmSync(stampFile, { force: true });
  await work();
  mkdirSync(dirname(stampFile), { recursive: true });
  writeFileSync(stampFile, stamp);
}

function packagesAreCurrent() {
  /** @typedef {{ packages: Record<string, { version?: string, optional?: boolean }> }} Lock */
  /** @type {Lock} */
  const wanted = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8'));
  // npm writes this file last, so an install that was cut short has none.
  /** @type {Lock} */
  const present = JSON.parse(readIfPresent(join(root, 'node_modules', '.package-lock.json')) ?? '{"packages":{}}');
  return Object.entries(wanted.packages).every(
    ([path, { version, optional }]) => path === '' || optional || present.packages[path]?.version === version,
  );
}

async function installPackages() {
  if (packagesAreCurrent()) return;
  // No package needs its install script, and onnxruntime-node's would download CUDA libraries.
  const options = ['--ignore-scripts', '--include=dev', '--no-audit', '--no-fund', '--loglevel=error'];
  await step('installing npm packages', () => run('npm', ['ci', ...options]));
}

async function compileTypeScript() {
  const sources = readdirSync(join(root, 'lib'), { recursive: true, encoding: 'utf8' }).map((file) => `lib/${file}`);
  const inputs = [...sources.sort(), 'tsconfig.json', 'package-lock.json'].map((file) => [
    file,
    statSync(join(root, file)).mtimeMs,
  ]);
  await unlessCurrent(join(root, '.cache', 'typescript.stamp'), inputs, existsSync(join(root, 'dist')), () =>
    step('compiling TypeScript', () => {
      // tsc leaves the output of removed sources behind.
      rmSync(join(root, 'dist'), { recursive: true, force: true });
      run(process.execPath, [join(root, 'node_modules', 'typescript', 'bin', 'tsc'), '-p', '.']);
    }),
  );
}

/** @returns {Promise<import('../lib/runtime/libtorch.js').LibTorch>} */
async function getLibTorch() {
  /** @type {typeof import('../lib/runtime/libtorch.js')} */
  const { DEFAULT_VERSION, libTorchFromEnvironment } = require('../dist/runtime/libtorch.js');
  /** @type {typeof import('../lib/runtime/cache.js')} */
  const { cachedLibTorches } = require('../dist/runtime/cache.js');
  /** @type {typeof import('../lib/install/compile.js')} */
  const { hasHeaders, requireHeaders } = require('../dist/install/compile.js');
  const present =
    libTorchFromEnvironment() ??
    cachedLibTorches().find(({ found }) => found.version === DEFAULT_VERSION && hasHeaders(found))?.found;
  if (present) return present;
  /** @type {typeof import('../lib/install/obtain.js')} */
  const { obtainLibTorch } = require('../dist/install/obtain.js');
  await step(`getting LibTorch ${DEFAULT_VERSION}`, () => obtainLibTorch({}, requireHeaders, { askPython: false }));
  return getLibTorch();
}

/** @param {import('../lib/runtime/libtorch.js').LibTorch} libtorch */
async function compileAddon(libtorch) {
  /** @type {typeof import('../lib/runtime/builds.js')} */
  const { BUILD_FILES, fingerprint, namedBuildFolder } = require('../dist/runtime/builds.js');
  const folder = namedBuildFolder() ?? join(root, 'build');
  const switches = { LIBTORCH_NODE_TESTS: true, LIBTORCH_NODE_SANITIZE: process.env.LIBTORCH_NODE_SANITIZE === '1' };
  // One addon serves every copy and build of a LibTorch version, so the path is no input.
  const inputs = [libtorch.version, switches, fingerprint('CMakeLists.txt', 'native', 'test/gpu/stand-in')];
  const hasOutput = BUILD_FILES.every((file) => existsSync(join(folder, 'Release', file)));
  await unlessCurrent(join(folder, 'setup.stamp'), inputs, hasOutput, () =>
    step(`compiling the addon against LibTorch ${libtorch.version} (a few minutes the first time)`, () => {
      // CMake refuses a build folder that was configured in another place.
      const settings = readIfPresent(join(folder, 'CMakeCache.txt'));
      if (settings && !settings.includes(`CMAKE_HOME_DIRECTORY:INTERNAL=${root.replaceAll('\\', '/')}\n`)) {
        rmSync(join(folder, 'CMakeCache.txt'));
      }
      /** @type {typeof import('../lib/install/compile.js')} */
      const { compile } = require('../dist/install/compile.js');
      return compile(libtorch, folder, switches);
    }),
  );
}

try {
  await installPackages();
  await compileTypeScript();
  await compileAddon(await getLibTorch());
} catch (error) {
  console.error(`setup: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
