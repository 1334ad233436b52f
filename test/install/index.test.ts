import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { bareMachine } from './machine.js';
import { listen, machine, serveIndex, sha256, torchWheel, wheel, wheelName } from './wheels.js';

const cpu = torchWheel('2.13.0+cpu', { 'torch/lib/libc10.so': randomBytes(200_000) });
const library = (found) => readFileSync(join(found.path, 'lib/libtorch_cpu.so'), 'utf8');

async function setUp(wheels = cpu, intercept = undefined) {
  const index = await serveIndex(wheels, intercept);
  return { index, ...bareMachine({ LIBTORCH_NODE_INDEX: index.url }) };
}

function sendHalf({ response, bytes }, then = () => {}) {
  response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 100_000), then);
  return true;
}

describe('a wheel index', () => {
  test('gives the CPU wheel of this platform, of which only LibTorch is kept', async () => {
    const { obtain, list, index } = await setUp({
      [wheelName('torch', '2.13.0+cpu', 'win_amd64')]: Buffer.from('other system'),
      [wheelName('torch', '2.13.0+cpu', `musllinux_1_2_${machine}`)]: Buffer.from('other C library'),
      [wheelName('torch', '2.13.0+cpu', 'manylinux_2_28_s390x')]: Buffer.from('other processor'),
      ...torchWheel('2.13.0+cu130'),
      ...torchWheel('2.14.1+cpu'),
      ...cpu,
    });
    const { found, stderr } = await obtain();
    expect(found).toMatchObject({ version: '2.13.0', cudaBuild: false });
    expect(library(found)).toBe('library of 2.13.0+cpu');
    expect(readdirSync(found.path).sort()).toEqual(['include', 'lib', 'version.py']);
    expect(readdirSync(join(found.path, 'lib')).sort()).toEqual(['libc10.so', 'libtorch_cpu.so']);
    expect(stderr).toMatch(/Downloading (0\.[1-9] MB) of \1/);
    expect(list('unfinished')).toEqual([]);

    expect((await obtain()).found).toEqual(found);
    expect(index.downloads).toHaveLength(1);
    expect(library((await obtain({ version: '2.14.1' })).found)).toBe('library of 2.14.1+cpu');
    expect((await obtain({ force: true })).found).toEqual(found);
    expect(index.downloads).toHaveLength(3);
  });

  test('gives a CUDA build with the NVIDIA libraries that it pins, and no Python packages', async () => {
    const nvidia = (name, version) =>
      wheel(`nvidia_${name}`, version, { [`nvidia/cu13/lib/${name}-${version}.so`]: '' });
    const here = `(sys_platform == 'linux' and platform_machine == '${machine}' or sys_platform == 'win32')`;
    const { obtain } = await setUp({
      ...cpu,
      ...torchWheel('2.13.0+cu130', {}, [
        'sympy>=1.13',
        'cuda-toolkit[cublas,nvjitlink]==13.0.3; platform_system == "Linux"',
        'nvidia-cudnn-cu13==9.2; platform_system == "Linux" and python_version < "3.15"',
        'nvidia-windows-only==1; platform_system != "Linux"',
      ]),
      ...wheel('cuda_toolkit', '13.0.3.0', {}, [
        `nvidia-cublas==13.1.*; ${here} and extra == 'cublas'`,
        `nvidia-nvjitlink<14,>=13.0; ${here} and extra == 'nvjitlink'`,
        `nvidia-cuda-nvcc==13.0.*; ${here} and extra == 'nvcc'`,
      ]),
      ...nvidia('cudnn_cu13', '9.2'),
      ...nvidia('cublas', '13.1.4'),
      ...nvidia('cublas', '13.10.0'),
      ...nvidia('nvjitlink', '13.9'),
      ...nvidia('nvjitlink', '13.10'),
      ...nvidia('nvjitlink', '14.0'),
    });
    const { found } = await obtain({ cuda: true });
    expect(found.cudaBuild).toBe(true);
    const libraries = readdirSync(join(found.path, '../nvidia/cu13/lib')).sort();
    expect(libraries).toEqual(['cublas-13.1.4.so', 'cudnn_cu13-9.2.so', 'nvjitlink-13.10.so']);
    expect((await obtain()).found).toEqual(found);
    expect((await obtain({ cuda: false })).found.cudaBuild).toBe(false);
  });

  test('gives the matching torchvision, beside a LibTorch that is already cached too', async () => {
    const vision = (version) =>
      wheel('torchvision', version, { 'torchvision/_C.so': version, 'torchvision/ops/a.py': '' });
    const { obtain, index } = await setUp({
      ...cpu,
      ...vision('0.28.0'),
      ...vision('0.28.0+cpu'),
      ...vision('0.29.0+cpu'),
    });
    await obtain();
    for (const force of [false, true]) {
      const { found } = await obtain({ withTorchvision: true, force });
      expect(readdirSync(join(found.path, '../torchvision'))).toEqual(['_C.so']);
      expect(readFileSync(join(found.path, '../torchvision/_C.so'), 'utf8')).toBe('0.28.0+cpu');
    }
    expect(index.downloads).toHaveLength(4);
  });

  test('that lacks the version is named, with the other sources tried and what to do', async () => {
    const { obtain, index } = await setUp();
    const { code, stderr } = await obtain({ version: '2.12.0' });
    expect(code).toBe(1);
    expect(stderr).toContain('ERR_TORCH_RUNTIME Could not get torch==2.12.0+cpu.\n  pip: it is not installed');
    expect(stderr).toContain(`${index.url}: it has no such wheel`);
    expect(stderr).toContain('--from FOLDER');
  });

  test('gets its password, which is never printed', async () => {
    const { obtain, index } = await setUp();
    const { stderr } = await obtain({ from: index.url.replace('//', '//me:s%40cret@') });
    expect(index.downloads[0].headers.authorization).toBe(`Basic ${btoa('me:s@cret')}`);
    expect(stderr).not.toMatch(/cret/);
  });
});

describe('a download', () => {
  test('that fails its SHA-256 is never installed', async () => {
    const [other] = Object.values(torchWheel('2.13.0+cpu'));
    const { obtain, list } = await setUp(cpu, ({ response }) => response.end(other));
    const { code, stderr } = await obtain();
    expect(code).toBe(1);
    expect(stderr).toContain(`its SHA-256 is ${sha256(other)}, but should be ${sha256(Object.values(cpu)[0])}`);
    expect([...list('libtorch'), ...list('unfinished')]).toEqual([]);
  });

  test('is retried after a server error, and resumed after a broken connection', async () => {
    const { obtain, index } = await setUp(cpu, (download) => {
      if (download.count === 1) return download.response.writeHead(503).end();
      return download.count === 2 && sendHalf(download, () => setTimeout(() => download.response.destroy(), 500));
    });
    expect(library((await obtain()).found)).toBe('library of 2.13.0+cpu');
    expect(index.downloads.map(({ headers }) => headers.range)).toEqual([undefined, undefined, 'bytes=100000-']);
  });

  test('starts over where the server cannot resume', async () => {
    const { obtain, index } = await setUp(cpu, (download) =>
      download.count === 1
        ? sendHalf(download, () => setTimeout(() => download.response.destroy(), 200))
        : download.response.end(download.bytes),
    );
    expect((await obtain()).code).toBe(0);
    expect(index.downloads).toHaveLength(2);
  });

  test('is not retried after a refusal', async () => {
    const { obtain, index } = await setUp(cpu, ({ response }) => response.writeHead(403).end());
    expect((await obtain()).stderr).toContain('HTTP 403');
    expect(index.downloads).toHaveLength(1);
  });

  test('follows a redirect', async () => {
    const { obtain, index } = await setUp();
    const location = `${index.origin}/files/${Object.keys(cpu)[0]}`;
    const origin = await listen((_, response) => response.writeHead(302, { location }).end());
    const { found } = await obtain({ from: `${origin}/latest.whl#sha256=${sha256(Object.values(cpu)[0])}` });
    expect(library(found)).toBe('library of 2.13.0+cpu');
  });

  test('goes through the proxy, unless NO_PROXY lists the host', async () => {
    const { obtain, index } = await setUp();
    const seen = [];
    const proxy = await listen((incoming, response) => {
      seen.push(incoming.url);
      request(index.origin + new URL(incoming.url).pathname, (answer) => answer.pipe(response)).end();
    });
    expect((await obtain({}, { HTTP_PROXY: proxy })).code).toBe(0);
    expect(seen).toEqual([`${index.url}/torch/`, expect.stringMatching(/\.whl$/)]);
    expect((await obtain({ force: true }, { HTTP_PROXY: proxy, NO_PROXY: '127.0.0.1' })).code).toBe(0);
    expect(seen).toHaveLength(2);
  });
});

describe('the cache', () => {
  test('holds nothing of a killed run, whose remains the next run clears', async () => {
    const { startObtain, obtain, list, index } = await setUp(
      cpu,
      (download) => download.count === 1 && sendHalf(download),
    );
    const { child, ended } = startObtain();
    await vi.waitFor(() => expect(index.downloads).toHaveLength(1), 30_000);
    child.kill('SIGKILL');
    await ended;
    expect(list('libtorch')).toEqual([]);
    expect(list('unfinished')).toHaveLength(1);
    expect(library((await obtain()).found)).toBe('library of 2.13.0+cpu');
    expect(list('unfinished')).toEqual([]);
  });

  test('is filled by one download when runs overlap', async () => {
    const held = [];
    const { obtain, list, index } = await setUp(cpu, ({ response, bytes }) => held.push(() => response.end(bytes)));
    const first = obtain();
    await vi.waitFor(() => expect(held).toHaveLength(1), 30_000);
    const later = [obtain(), obtain()];
    await vi.waitFor(() => expect(list('unfinished')).toHaveLength(3), 30_000);
    held[0]();
    for (const { found } of await Promise.all([first, ...later])) expect(library(found)).toBe('library of 2.13.0+cpu');
    expect(index.downloads).toHaveLength(1);
  });

  test('keeps a working LibTorch when its replacement fails', async () => {
    const { obtain } = await setUp(cpu, ({ response, count }) => count > 1 && response.writeHead(404).end());
    const { found } = await obtain();
    expect((await obtain({ force: true })).code).toBe(1);
    expect(library(found)).toBe('library of 2.13.0+cpu');
  });

  test('lies under XDG_CACHE_HOME', async () => {
    const { obtain, home, cache } = await setUp();
    const { found } = await obtain({}, { XDG_CACHE_HOME: join(home, '缓存 é') });
    expect(found.path).toContain(join(home, '缓存 é', 'libtorch-node'));
    expect(existsSync(cache)).toBe(false);
  });
});
