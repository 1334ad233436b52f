import { copyFileSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { libTorchIn } from '../../dist/runtime/libtorch.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { root, temporaryFolder } from '../helpers/paths.js';
import { bareMachine, writeFiles } from '../install/machine.js';

const real = loadAddon().libtorch;
const loader = JSON.stringify(join(root, 'dist/runtime/load-addon.js'));
const header = (major, minor, patch) =>
  `#define TORCH_VERSION_MAJOR ${major}\n\n#define TORCH_VERSION_MINOR ${minor}\n#define TORCH_VERSION_PATCH ${patch}\n`;

/** What loading gives in a new process, and which of LibTorch's files that process then has open. */
async function loadIn(machine, variables = {}, before = '') {
  const program = `${before}; let result;
    try { result = require(${loader}).loadAddon().libtorch; } catch ({ code, message }) { result = { code, message }; }
    const opened = process.report.getReport().sharedObjects.filter((file) => /libtorch[^/]*$|libc10/.test(file));
    console.log(JSON.stringify({ ...result, opened }));`;
  const { LIBTORCH_NODE_BUILD } = process.env;
  return JSON.parse((await machine.node(['-e', program], { LIBTORCH_NODE_BUILD, ...variables }).ended).stdout);
}

/** The real libraries under another name, but for those given in `files`. */
function linkedLibTorch(version: string, files = {}): string {
  const folder = writeFiles(temporaryFolder(), { 'build-version': version, ...files });
  mkdirSync(join(folder, 'lib'), { recursive: true });
  for (const name of readdirSync(join(real.path, 'lib'))) {
    const isCuda = name.includes('torch_cuda');
    if (!(`lib/${name}` in files || isCuda)) symlinkSync(join(real.path, 'lib', name), join(folder, 'lib', name));
  }
  return folder;
}

function cacheEntry(machine, name: string, libtorch: string, chosenAt: number): void {
  writeFiles(machine.cache, { [`libtorch/${name}/entry.json`]: JSON.stringify({ libtorch, chosenAt }) });
}

test.each([
  ['an unpacked zip', '', { 'build-version': '2.12.1+cpu' }],
  ["a zip's parent", 'libtorch', { 'build-version': '2.12.1+cpu' }],
  ["a wheel's torch folder", '', { 'version.py': "__version__ = '2.12.1+cu130'" }],
  ['a conda prefix', '', { 'include/torch/headeronly/version.h': header(2, 12, 1) }],
  ['older headers', '', { 'include/torch/csrc/api/include/torch/version.h': header(2, 12, 1) }],
  ['a virtual environment', 'lib/python3.12/site-packages/torch', { 'version.py': "__version__ = '2.12.1'" }],
])('LibTorch is found in %s', (_, inner, files) => {
  const folder = temporaryFolder();
  const path = writeFiles(join(folder, inner), { 'lib/libtorch_cpu.so': '', ...files });
  expect(libTorchIn(folder)).toEqual({ path, version: '2.12.1', cudaBuild: false });
});

describe('loadAddon', () => {
  test('loads once, an addon built for its LibTorch', () => {
    expect(loadAddon()).toBe(loadAddon());
    expect(loadAddon().exports.libtorchVersion).toBe(real.version);
  });

  test("gives the loader's message for a library that cannot be opened", () => {
    expect(() => loadAddon().openLibrary('/no/such/library.so')).toThrow(/\/no\/such\/library.so.*No such file/);
    expect(() => loadAddon().openLibrary('libc10.so\0x')).toThrow('NUL');
  });

  test('loads none of the fetching code', async () => {
    const program = `require(${loader}); console.log(Object.keys(require.cache).join())`;
    const { stdout } = await bareMachine().node(['-e', program]).ended;
    expect(stdout).toContain('load-addon.js');
    expect(stdout).not.toMatch(/dist\/install|undici/);
  });

  test('says what to run where there is no LibTorch', async () => {
    const { code, message } = await loadIn(bareMachine());
    expect(code).toBe('ERR_TORCH_RUNTIME');
    expect(message).toMatch(/LibTorch is not installed.*libtorch-node-\w+-\w+ is missing.*run: npm run setup$/);
  });

  test('refuses a wrong LIBTORCH, though the cache has a LibTorch', async () => {
    const machine = bareMachine();
    cacheEntry(machine, 'good', real.path, 1);
    expect((await loadIn(machine)).path).toBe(real.path);
    expect((await loadIn(machine, { LIBTORCH: machine.home })).message).toMatch(
      /LIBTORCH is .* holds no lib\/libtorch_cpu/,
    );
    expect((await loadIn(machine, { LIBTORCH: 'typo' })).message).toContain('"typo", which does not exist');
  });

  test('opens nothing of a LibTorch that the addon was not built for', async () => {
    const { code, message, opened } = await loadIn(bareMachine(), { LIBTORCH: linkedLibTorch('2.99.0') });
    expect(code).toBe('ERR_TORCH_RUNTIME');
    expect(message).toMatch(new RegExp(`No addon matches LibTorch 2.99.0.* was built for LibTorch ${real.version}`));
    expect(opened).toEqual([]);
  });

  test('takes the entry chosen last, of those that are whole and have an addon', async () => {
    const machine = bareMachine();
    // The whole folder is linked, so that a CUDA build still finds all its parts.
    const chosen = writeFiles(temporaryFolder(), { 'build-version': real.version });
    symlinkSync(join(real.path, 'lib'), join(chosen, 'lib'));
    cacheEntry(machine, 'a-older', real.path, 1);
    cacheEntry(machine, 'b-chosen', chosen, 2);
    cacheEntry(machine, 'c-no-addon', linkedLibTorch('2.99.0'), 3);
    cacheEntry(machine, 'd-removed', join(machine.home, 'gone'), 4);
    writeFiles(machine.cache, { 'libtorch/e-damaged/entry.json': '{"libt' });
    expect((await loadIn(machine)).path).toBe(chosen);
  });

  test('runs on the CPU, and keeps the reason, where the CUDA part cannot be loaded', async () => {
    const LIBTORCH = linkedLibTorch(real.version, { 'lib/libtorch.so': 'cut', 'lib/libtorch_cuda.so': '' });
    const loaded = await loadIn(bareMachine(), { LIBTORCH });
    expect(loaded).toMatchObject({ cudaBuild: true, cudaLoadError: expect.stringContaining('file too short') });
    expect(loaded.opened).toContain(join(LIBTORCH, 'lib/libtorch_cpu.so'));
  });

  test('names a damaged LibTorch, and the command that replaces it', async () => {
    const LIBTORCH = linkedLibTorch(real.version, { 'lib/libtorch.so': 'cut' });
    const { message } = await loadIn(bareMachine(), { LIBTORCH });
    expect(message).toMatch(/cannot be loaded: .*file too short.*npx libtorch-node install --force/);
  });

  test('refuses a second LibTorch in one process, but not the same one again', async () => {
    const other = linkedLibTorch(real.version, { 'lib/libc10.so': '' });
    copyFileSync(join(real.path, 'lib/libc10.so'), join(other, 'lib/libc10.so'));
    const anotherCopyLoaded = (next: string) =>
      `require(${loader}).loadAddon(); delete require.cache[${loader}]; process.env.LIBTORCH = ${JSON.stringify(next)}`;
    const { code, message } = await loadIn(bareMachine(), { LIBTORCH: real.path }, anotherCopyLoaded(other));
    expect(code).toBe('ERR_TORCH_RUNTIME');
    expect(message).toContain(`already has the LibTorch in ${real.path} open`);
    const same = await loadIn(bareMachine(), { LIBTORCH: real.path }, anotherCopyLoaded(real.path));
    expect(same.path).toBe(real.path);
  });

  test('looks only in the folder that LIBTORCH_NODE_BUILD names', async () => {
    const machine = bareMachine();
    const { message } = await loadIn(machine, { LIBTORCH: real.path, LIBTORCH_NODE_BUILD: machine.home });
    expect(message).toContain(`LIBTORCH_NODE_BUILD names ${machine.home}, which holds none`);
  });
});
