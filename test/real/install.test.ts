// Both routes as a user takes them: with the npm registry, the real wheel, node-gyp and a compiler.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { PLATFORM } from '../../dist/runtime/platform.js';
import { root, temporaryFolder } from '../helpers/index.js';
import { expectModelRuns, expectToldToInstall, succeed, userEnvironment } from '../install/consumer.js';
import { bareMachine, writeFiles } from '../install/machine.js';
import { serveIndex } from '../install/wheels.js';

async function installInto(source: string) {
  const cwd = writeFiles(temporaryFolder(), { 'package.json': '{}' });
  // ccache's own folder is left where it is.
  const ccache = join(process.env.XDG_CACHE_HOME ?? join(process.env.HOME, '.cache'), 'ccache');
  const env = userEnvironment({ XDG_CACHE_HOME: join(cwd, 'cache'), CCACHE_DIR: process.env.CCACHE_DIR ?? ccache });
  await succeed('npm', ['install', '--no-audit', source], { cwd, env });
  expect(existsSync(join(cwd, 'cache', 'libtorch-node'))).toBe(false);
  await expectToldToInstall(cwd, env);
  return { cwd, env };
}

test('the tarball works with neither a compiler nor Python', async () => {
  const folder = temporaryFolder();
  await succeed('npm', ['run', 'prebuilds'], { cwd: root });
  const prebuild = join(root, 'prebuilds', PLATFORM);
  expect(readdirSync(prebuild)).toEqual(['libtorch-node.glibc.node', 'preload.so', 'python_stub.so']);
  for (const file of readdirSync(prebuild)) expect(readFileSync(join(prebuild, file)).includes('.symtab')).toBe(false);
  const tarball = (await succeed('npm', ['pack', '--silent', '--pack-destination', folder], { cwd: root })).trim();
  const { cwd } = await installInto(join(folder, tarball));

  const download = ['-m', 'pip', 'download', '--no-deps', 'torch==2.13.0+cpu', '-d', join(folder, 'wheels')];
  await succeed('python3', download, {}).catch(() =>
    succeed(
      'python3',
      [...download, '--index-url', process.env.LIBTORCH_NODE_INDEX || 'https://download.pytorch.org/whl/cpu'],
      {},
    ),
  );
  const [wheel] = readdirSync(join(folder, 'wheels'));
  const index = await serveIndex({ [wheel]: readFileSync(join(folder, 'wheels', wheel)) });
  const { env } = bareMachine({ LIBTORCH_NODE_INDEX: index.url });
  await succeed(join(cwd, 'node_modules/.bin/libtorch-node'), ['install'], { cwd, env });
  expect(index.downloads).toHaveLength(1);
  await expectModelRuns(cwd, env);
});

test('a git URL works, by compiling the addon', async () => {
  const commit = (await succeed('git', ['rev-parse', 'HEAD'], { cwd: root })).trim();
  const { cwd, env } = await installInto(`git+${pathToFileURL(root)}#${commit}`);
  const { addon } = JSON.parse(await succeed('npx', ['libtorch-node', 'install', '--json'], { cwd, env }));
  expect(addon).toContain(join(cwd, 'cache'));
  await expectModelRuns(cwd, env);
});
