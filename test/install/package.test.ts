// The packed package, with the addon that is already built standing in for a prebuild. test/real/install.test.ts
// covers what compiles or needs a network: prebuildify, git installs and the real wheel.
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PRELOAD_FILE } from '../../dist/runtime/builds.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { PLATFORM } from '../../dist/runtime/platform.js';
import { modelPath, root } from '../helpers/index.js';
import { expectModelRuns, expectToldToInstall, succeed, userEnvironment } from './consumer.js';
import { bareMachine, start, writeFiles } from './machine.js';
import { torchWheel } from './wheels.js';

const scratch = mkdtempSync(join(tmpdir(), 'libtorch-node-test-'));
const app = join(scratch, 'app');
const installed = join(app, 'node_modules', 'libtorch-node');
const readJson = (file: string) => JSON.parse(readFileSync(join(root, file), 'utf8'));
const npm = (args: string[], cwd: string) => succeed('npm', args, { cwd, env: userEnvironment() });
const tool = (name: string, args: string[]) => succeed(join(root, 'node_modules/.bin', name), args, { cwd: app });
let tarball: string;

/** A copy without the scripts that only a checkout can run, which some npm versions run whatever they are told. */
function copyPackage(from: string, to: string, names = readdirSync(from)): string {
  for (const name of names) cpSync(join(from, name), join(to, name), { recursive: true });
  const manifest = JSON.parse(readFileSync(join(from, 'package.json'), 'utf8'));
  const scripts = { ...manifest.scripts, prepare: undefined, prepack: undefined };
  // Nothing can be fetched here, so a package with nested dependencies bundles them.
  const own = Object.keys(manifest.dependencies ?? {}).filter((name) => existsSync(join(to, 'node_modules', name)));
  return writeFiles(to, { 'package.json': JSON.stringify({ ...manifest, scripts, bundleDependencies: own }) });
}

beforeAll(async () => {
  const shipped = readJson('package.json').files.filter((name) => name !== 'prebuilds' && name[0] !== '!');
  const copy = copyPackage(root, join(scratch, 'copy'), [...shipped, 'binding.gyp', 'scripts', 'LICENSE']);
  const addon = loadAddon().path;
  cpSync(addon, join(copy, 'prebuilds', PLATFORM, 'libtorch-node.node'));
  cpSync(join(dirname(addon), PRELOAD_FILE), join(copy, 'prebuilds', PLATFORM, PRELOAD_FILE));

  const dependencies = Object.entries(readJson('package-lock.json').packages)
    .filter(([path, { dev, devOptional }]) => path.lastIndexOf('node_modules/') === 0 && !dev && !devOptional)
    // The lock file also lists optional packages for other platforms, which are not installed.
    .filter(([path, { optional }]) => !optional || existsSync(join(root, path)))
    .map(([path]) => copyPackage(join(root, path), join(scratch, 'dependencies', path)));
  const packed = (await npm(['pack', '--silent', copy, ...dependencies], scratch)).trim().split('\n');
  tarball = join(scratch, packed[0]);
  writeFiles(app, { 'package.json': '{}' });
  await npm(['install', '--offline', '--no-audit', ...packed.map((file) => join(scratch, file))], app);
});

afterAll(() => rmSync(scratch, { recursive: true }));

/** Has Node, and no compiler, Python or LibTorch. */
function nodeOnlyMachine() {
  const machine = bareMachine();
  const cli = (...args: string[]) =>
    start(join(app, 'node_modules/.bin/libtorch-node'), args, { cwd: machine.home, env: machine.env }).ended;
  return { ...machine, cli };
}

test('ships what runs and what compiles, and nothing that makes npm compile', () => {
  expect(readdirSync(installed)).toEqual(
    expect.arrayContaining(['CMakeLists.txt', 'dist', 'native', 'prebuilds', 'python']),
  );
  expect(readdirSync(installed)).not.toContain('binding.gyp');
  expect(Object.keys(readJson('package.json').scripts).filter((name) => name.endsWith('install'))).toEqual([]);
});

test('says what to run, and after that runs a model by require and by import', async () => {
  const { cli, env } = nodeOnlyMachine();
  await expectToldToInstall(app, env);
  expect(await cli('doctor')).toMatchObject({ code: 1, stdout: expect.stringContaining('npx libtorch-node install') });

  const { code, stdout } = await cli('install', '--json', '--from', loadAddon().libtorch.path);
  expect(code).toBe(0);
  expect(JSON.parse(stdout).addon).toBe(join(installed, 'prebuilds', PLATFORM, 'libtorch-node.node'));
  await expectModelRuns(app, env);
  expect((await cli('doctor')).code).toBe(0);
});

test('does not let a LibTorch that cannot load replace one that can', async () => {
  const { cli, env, home } = nodeOnlyMachine();
  const { path, version } = loadAddon().libtorch;
  await cli('install', '--from', path);
  const { code, stderr } = await cli(
    'install',
    '--from',
    writeFiles(join(home, 'wheels'), torchWheel(`${version}+cpu`)),
    '--version',
    version,
  );
  expect(code).toBe(1);
  expect(stderr).toContain('does not load here');
  await expectModelRuns(app, env);
});

test('says what compiling takes, where no prebuild matches', async () => {
  const { cli, home } = nodeOnlyMachine();
  writeFiles(home, { ...torchWheel('2.12.99+cpu'), ...torchWheel('2.9.1+cpu') });
  const { code, stderr } = await cli('install', '--from', home, '--version', '2.12.99');
  expect(code).toBe(1);
  expect(stderr).toMatch(/No prebuilt addon matches LibTorch 2.12.99.*CMake was not found/s);
  expect((await cli('install', '--from', Object.keys(torchWheel('2.9.1+cpu'))[0])).stderr).toContain(
    '2.9.1 is too old',
  );
});

test('works from a bundle that leaves it external', async () => {
  const source = `import { loadSync } from 'libtorch-node'; console.log(loadSync(process.argv[2]).forwardSync(['a b']))`;
  writeFiles(app, { 'entry.mjs': source });
  await tool('esbuild', [
    'entry.mjs',
    '--bundle',
    '--platform=node',
    '--external:libtorch-node',
    '--outfile=out/main.js',
  ]);
  const env = userEnvironment({ LIBTORCH: loadAddon().libtorch.path, NO_COLOR: '1', FORCE_COLOR: undefined });
  const output = await succeed(process.execPath, ['out/main.js', modelPath('values/splitter')], { cwd: app, env });
  expect(output).toBe("[ 'a', 'b' ]\n");
});

test.each(['cjs', 'esm'])('a %s bundle that includes the package says to mark it external', async (format) => {
  writeFiles(app, { 'bundled.mjs': `import { runtime } from 'libtorch-node'; runtime()` });
  // What every ES module bundle of CommonJS code needs.
  const banner = `--banner:js=const require = process.getBuiltinModule('module').createRequire(import.meta.url);`;
  const out = `out/bundled.${format === 'esm' ? 'mjs' : 'cjs'}`;
  const options = ['--bundle', '--platform=node', `--format=${format}`, `--outfile=${out}`];
  await tool('esbuild', ['bundled.mjs', ...options, ...(format === 'esm' ? [banner] : [])]);
  const env = userEnvironment({ LIBTORCH: loadAddon().libtorch.path });
  expect((await start(process.execPath, [out], { cwd: app, env }).ended).stderr).toContain('Mark it external');
});

test('a prebuild that needs a newer system gives way to an addon that is compiled here', async () => {
  const prebuild = join(installed, 'prebuilds', PLATFORM, 'libtorch-node.node');
  const original = readFileSync(prebuild);
  onTestFinished(() => writeFileSync(prebuild, original));
  writeFileSync(prebuild, original.toString('latin1').replaceAll('GLIBCXX_3.4.21\0', 'GLIBCXX_3.4.99\0'), 'latin1');
  const { cli, env } = nodeOnlyMachine();
  const { path, libtorch } = loadAddon();
  expect((await cli('install', '--from', libtorch.path)).stderr).toMatch(/Compiling one.*CMake was not found/s);
  expect((await cli('doctor')).stdout).toMatch(/needs a newer system.*GLIBCXX_3.4.99.*npx libtorch-node install/);

  const whereCompiled = `require(${JSON.stringify(join(installed, 'dist/runtime/builds.js'))}).compiledAddonFolder('${libtorch.version}')`;
  const folder = (await succeed(process.execPath, ['-p', whereCompiled], { env })).trim();
  for (const file of [path, join(dirname(path), PRELOAD_FILE)]) cpSync(file, file.replace(dirname(path), folder));
  expect(JSON.parse((await cli('install', '--json', '--from', libtorch.path)).stdout).addon).toContain(folder);
  await expectModelRuns(app, env);
});

test('passes publint and arethetypeswrong', async () => {
  expect(await tool('publint', [tarball, '--strict'])).not.toMatch(/Errors|Warnings/);
  expect(await tool('attw', [tarball, '--no-definitely-typed'])).toContain('No problems found');
});
