import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runtime } from '../../dist/index.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { root, runNode, temporaryFolder } from '../helpers/index.js';

/** `who` reports which implementation of nms a model runs. `outcome` loads the model and gives that, or the error. */
const PRELUDE = `
  const open = (options, from = torch) => from.loadSync(modelPath('formats/operators'), options);
  const who = (model) => model.method('nms').callSync([[0, 0, 1, 1]], [1], 0.5).dtype === 'int64' ? 'built-in' : 'library';
  const outcome = (options, from) => { try { return who(open(options, from)); } catch (e) { return e.code + ' ' + e.message; } };
  const inWorker = (library) => new Promise((resolve) => new worker_threads.Worker(\`
    const { parentPort, workerData: [entry, file, opLibraries] } = require('node:worker_threads');
    require(entry).load(file, { opLibraries }).then(() => 'loaded', (e) => e.code).then((text) => parentPort.postMessage(text));
  \`, { eval: true, workerData: [path.resolve('dist/index.js'), modelPath('formats/operators'), [library]] }).on('message', resolve));
`;

/** A LibTorch folder with nothing beside it, and a way to compile libraries near it. */
function machine() {
  const folder = temporaryFolder();
  symlinkSync(runtime().path, join(folder, 'torch'));
  const compile = (name: string, { space = 'torchvision', needsPython = false } = {}) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    const link = ['-Wl,--no-as-needed', `-L${runtime().path}/lib`, '-ltorch_cpu'];
    const python = join(folder, 'python.so');
    if (needsPython) {
      execFileSync('cc', ['-shared', '-xc', '/dev/null', '-Wl,-soname,libtorch_python.so', '-o', python]);
      link.push(python);
    }
    const defines = [`-DSPACE="${space}"`, `-DNAME="${name}"`];
    execFileSync('cc', ['-shared', '-fPIC', ...defines, join(__dirname, 'library.c'), ...link, '-o', path]);
    rmSync(python, { force: true });
    return path;
  };
  const run = async (values: string, paths = {}, env = {}) => {
    const script = `${PRELUDE} const paths = ${JSON.stringify(paths)}; console.log(JSON.stringify(await (async () => { ${values} })()));`;
    const { code, stdout, stderr } = await runNode(script, { env: { LIBTORCH: join(folder, 'torch'), ...env } });
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  return { folder, compile, run };
}

describe.runIf(process.platform === 'linux')('operator libraries', () => {
  test('a library that is opened after the built-ins takes over, in old models and new', async () => {
    const { compile, run } = machine();
    const script = `const early = open(); return [who(early), outcome({ opLibraries: [paths.a] }), who(early), outcome()];`;
    expect(await run(script, { a: compile('a.so') })).toEqual(['built-in', 'library', 'library', 'library']);
  });

  test('torchvision beside LibTorch is opened without Python, and only for a model that uses it', async () => {
    const { compile, run } = machine();
    const path = compile('torchvision/_C.so', { needsPython: true });
    const script = `
      torch.loadSync(modelPath('modules/classifier'));
      return [fs.readFileSync('/proc/self/maps', 'utf8').includes(paths.path), outcome()];`;
    expect(await run(script, { path })).toEqual([false, 'library']);
  });

  test("torchvision is found in a conda prefix's site-packages", async () => {
    const { folder, compile, run } = machine();
    compile('conda/lib/python3.12/site-packages/torchvision/_C.so');
    symlinkSync(join(runtime().path, 'include'), join(folder, 'conda/include'));
    for (const name of readdirSync(join(runtime().path, 'lib'))) {
      symlinkSync(join(runtime().path, 'lib', name), join(folder, 'conda/lib', name));
    }
    expect(await run('return outcome();', {}, { LIBTORCH: join(folder, 'conda') })).toBe('library');
  });

  test('a torchvision that does not open leaves the built-ins, and is named when an operator is missing', async () => {
    const { compile, run } = machine();
    const path = compile('torchvision/_C.so');
    writeFileSync(path, 'not a library');
    const script = `return [outcome(), await torch.load(modelPath('formats/roi_pool')).catch((e) => e.message)];`;
    expect(await run(script)).toEqual(['built-in', expect.stringContaining(`${path} cannot be loaded`)]);
  });

  test('a second library with the same operator is refused; a copy and an unrelated one are not', async () => {
    const { folder, compile, run } = machine();
    const paths = { a: compile('a.so'), b: compile('b.so'), other: compile('other.so', { space: 'other' }) };
    copyFileSync(paths.a, join(folder, 'copy.so'));
    const script = `return ['a', 'a', 'copy', 'b', 'other'].map((name) => outcome({ opLibraries: [paths[name]] }));`;
    const refusal = expect.stringMatching(/^ERR_TORCH_OPERATOR .*b\.so.*torchvision::nms.*a\.so/);
    expect(await run(script, { ...paths, copy: join(folder, 'copy.so') })).toEqual([
      'library',
      'library',
      'library',
      refusal,
      'library',
    ]);
  });

  test('a given library keeps out the torchvision beside LibTorch', async () => {
    const { compile, run } = machine();
    compile('torchvision/_C.so');
    expect(await run('return outcome({ opLibraries: [paths.a] });', { a: compile('a.so') })).toBe('library');
  });

  test('of two workers that race with clashing libraries, one is refused', async () => {
    const { compile, run } = machine();
    const script = 'return (await Promise.all([inWorker(paths.a), inWorker(paths.b)])).sort();';
    expect(await run(script, { a: compile('a.so'), b: compile('b.so') })).toEqual(['ERR_TORCH_OPERATOR', 'loaded']);
  });

  test('two copies of the package share a process', async () => {
    const { folder, compile, run } = machine();
    const copy = join(folder, 'copy');
    cpSync(join(root, 'dist'), join(copy, 'dist'), { recursive: true });
    cpSync(dirname(loadAddon().path), join(copy, 'build/Release'), { recursive: true });
    copyFileSync(join(root, 'package.json'), join(copy, 'package.json'));
    symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
    const script = `
      const first = outcome();
      delete process.env.LIBTORCH_NODE_BUILD;
      const other = require(paths.copy);
      return [first, outcome({}, other), outcome({ opLibraries: [paths.a] }), outcome({ opLibraries: [paths.b] }, other)];`;
    expect(await run(script, { copy, a: compile('a.so'), b: compile('b.so') })).toEqual([
      'built-in',
      'built-in',
      'library',
      expect.stringMatching(/^ERR_TORCH_OPERATOR/),
    ]);
  });
});
