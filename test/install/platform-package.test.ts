// A platform package that links to this checkout's files. test/real/packages.test.ts installs the real one.
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { BUILD_FILES } from '../../dist/runtime/builds.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { PLATFORM } from '../../dist/runtime/platform.js';
import { PLATFORM_PACKAGE } from '../../dist/runtime/platform-package.js';
import { contentsOf } from '../../scripts/packages/contents.js';
import { root } from '../helpers/index.js';
import { expectModelRuns, expectToldToInstall } from './consumer.js';
import { bareMachine, writeFiles } from './machine.js';

const { path: addon, libtorch } = loadAddon();
const read = (file: string) => readFileSync(join(root, file), 'utf8');

function project(version = JSON.parse(read('package.json')).version) {
  const machine = bareMachine({ NODE_PATH: join(root, 'node_modules') });
  const [library, platform] = ['libtorch-node', PLATFORM_PACKAGE].map((name) =>
    join(machine.home, 'node_modules', name),
  );
  for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(library, name), { recursive: true });
  writeFiles(platform, { 'package.json': JSON.stringify({ version }), 'libtorch/build-version': libtorch.version });
  symlinkSync(join(libtorch.path, 'lib'), join(platform, 'libtorch', 'lib'));
  const prebuild = join(platform, 'prebuilds', PLATFORM);
  mkdirSync(prebuild, { recursive: true });
  for (const file of BUILD_FILES) symlinkSync(join(dirname(addon), file), join(prebuild, file));
  const install = (...args: string[]) => machine.node([join(library, 'dist/cli/main.js'), 'install', ...args]).ended;
  const chosen = async (variables = {}) =>
    (await machine.node(['-p', "require('libtorch-node').runtime().path"], variables).ended).stdout.trim();
  return { ...machine, install, chosen, packaged: join(platform, 'libtorch') };
}

test('a model runs with an empty cache, which stays empty', async () => {
  const { home, env, list } = project();
  await expectModelRuns(home, env);
  expect(list('')).toEqual([]);
});

test('LIBTORCH, and then what `install` chose, come before the package', async () => {
  const { install, chosen, packaged } = project();
  expect([await chosen(), await chosen({ LIBTORCH: libtorch.path })]).toEqual([packaged, libtorch.path]);
  await install('--from', libtorch.path);
  expect(await chosen()).toBe(libtorch.path);
});

test('`install` fetches nothing that the package has', async () => {
  const { install, packaged } = project();
  expect(JSON.parse((await install('--json')).stdout).libtorch.path).toBe(packaged);
});

test('a package of another version is passed over, since its addon fits no other library', async () => {
  const { home, env } = project('0.0.1');
  await expectToldToInstall(home, env);
});

test('the checkout asks no registry for a platform package', () => {
  expect(read('package.json') + read('package-lock.json')).not.toMatch(/libtorch-node-(linux|darwin|win32)/);
});

test('a package takes the libraries whose licences are known, and refuses any other', () => {
  const names = ['libc10.so', 'libgomp.so.1', 'libshm.so', 'libtorch_cpu.so', 'libtorch_python.so', 'libfmt.a'];
  const { libraries, components } = contentsOf(names, 'linux-x64');
  expect(libraries).toEqual(['libc10.so', 'libgomp.so.1', 'libtorch_cpu.so']);
  expect(components.flatMap(({ texts }) => texts)).toEqual(expect.arrayContaining(['intel.txt', 'gpl-3.txt']));
  expect(() => contentsOf([...names, 'libnvpl_blas_core.so.0'], 'linux-arm64')).toThrow('libnvpl_blas_core.so.0');
});
