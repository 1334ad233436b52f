// What `npm run packages` writes, installed from the tarballs and from a registry on the loopback address.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { PLATFORM_PACKAGE } from '../../dist/runtime/platform-package.js';
import { installedPackages } from '../../scripts/npm-packages.js';
import { freePorts } from '../../scripts/serving.js';
import { modelPath, root, temporaryFolder } from '../helpers/index.js';
import { expectModelRuns, succeed, userEnvironment } from '../install/consumer.js';
import { bareMachine, start, writeFiles } from '../install/machine.js';

const tarballs = ['libtorch-node', PLATFORM_PACKAGE].map((name) => join(root, 'packages', `${name}-0.1.0.tgz`));
const newProject = () => writeFiles(temporaryFolder(), { 'package.json': '{}' });

beforeAll(() => succeed('npm', ['run', 'packages'], { cwd: root }));

/** With no cache and no program but Node. root ignores a file's mode, so the files are also seen to stay as they were. */
async function expectWorksReadOnly(cwd: string): Promise<void> {
  const shell = (command: string) => succeed('sh', ['-c', command], { cwd });
  const listing = () => shell("find node_modules -printf '%p %s %T@\\n'");
  await shell('chmod -R a-w node_modules');
  onTestFinished(() => shell('chmod -R u+w node_modules'));
  const before = await listing();
  const { env, home, node } = bareMachine();
  await expectModelRuns(cwd, env);
  const main = join(cwd, 'node_modules/libtorch-node/dist/cli/main.js');
  expect(await node([main, 'check', modelPath('own/ranker.pt2')]).ended).toMatchObject({ code: 0, stderr: '' });
  expect(await node([main, 'doctor']).ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(PLATFORM_PACKAGE),
  });
  expect([readdirSync(home), await listing()]).toEqual([['bin'], before]);
}

test('the tarballs need no script, and hold the licences that their notice names', async () => {
  const cwd = newProject();
  await succeed('npm', ['install', '--ignore-scripts', '--no-audit', ...tarballs], { cwd, env: userEnvironment() });
  await expectWorksReadOnly(cwd);
  const read = (...path: string[]) => readFileSync(join(cwd, 'node_modules', ...path), 'utf8');
  expect(JSON.parse(read('libtorch-node', 'package.json')).optionalDependencies[PLATFORM_PACKAGE]).toBe('0.1.0');
  expect(JSON.parse(read(PLATFORM_PACKAGE, 'package.json'))).toMatchObject({
    os: ['linux'],
    cpu: [process.arch],
    libc: ['glibc'],
  });
  const notice = read(PLATFORM_PACKAGE, 'NOTICE');
  for (const library of readdirSync(join(cwd, 'node_modules', PLATFORM_PACKAGE, 'libtorch/lib')))
    expect(notice).toContain(library);
  for (const text of [...notice.match(/licences\/[\w-]+\.txt/g), 'licences/pytorch/LICENSE']) {
    expect(read(PLATFORM_PACKAGE, text)).toMatch(/copyright/i);
  }
});

/** Our names are answered by this registry alone. It passes other requests on to the registry that npm is set to use. */
async function startRegistry(tools: string): Promise<string> {
  const [port] = await freePorts(1);
  const config = {
    storage: 'storage',
    max_body_size: '300mb',
    uplinks: { usual: { url: (await succeed('npm', ['config', 'get', 'registry'], {})).trim() } },
    packages: { 'libtorch-node*': { access: '$all', publish: '$all' }, '**': { access: '$all', proxy: 'usual' } },
    log: { type: 'stdout', level: 'error' },
  };
  const cwd = writeFiles(temporaryFolder(), { 'config.yaml': JSON.stringify(config) });
  const { child, ended } = start(
    join(tools, 'verdaccio'),
    ['--config', 'config.yaml', '--listen', `127.0.0.1:${port}`],
    { cwd },
  );
  onTestFinished(() => child.kill() && ended);
  const url = `http://127.0.0.1:${port}/`;
  await vi.waitFor(() => fetch(`${url}-/ping`), { timeout: 60_000, interval: 200 });
  for (const tarball of tarballs) {
    await succeed('npm', ['publish', tarball, '--registry', url, `--//127.0.0.1:${port}/:_authToken=any`], {
      cwd,
      env: userEnvironment(),
    });
  }
  return url;
}

test("npm and pnpm take the platform's package from a registry by themselves", async () => {
  const tools = join(installedPackages('registry', ['verdaccio@6.8.0', 'pnpm@10']), '.bin');
  const flags = ['--ignore-scripts', '--registry', await startRegistry(tools)];
  for (const [manager, ...args] of [
    ['npm', 'install', '--no-audit', '--cache', temporaryFolder()],
    [join(tools, 'pnpm'), 'add', '--store-dir', temporaryFolder(), `--config.cache-dir=${temporaryFolder()}`],
  ]) {
    const cwd = newProject();
    await succeed(manager, [...args, ...flags, 'libtorch-node'], { cwd, env: userEnvironment() });
    await expectWorksReadOnly(cwd);
  }
});
