import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { zip } from '../../scripts/zip.js';
import { bareMachine, writeFiles } from './machine.js';
import { serveIndex, torchWheel, wheel } from './wheels.js';

const cpu = torchWheel('2.13.0+cpu');
const [[cpuName, cpuBytes]] = Object.entries(cpu);
const unpacked = (version: string) => ({
  'torch/lib/libtorch_cpu.so': '',
  'torch/version.py': `__version__ = '${version}'`,
});
const script = (body: string) =>
  `#!${process.execPath}\nconst fs = require('fs'), args = process.argv.slice(2);\n${body}`;

describe('without --from', () => {
  test.each([
    ['2.13.0+cpu', true],
    ['2.12.1+cpu', false],
  ])("Python's PyTorch %s is used in place: %s", async (version, used) => {
    const index = await serveIndex(cpu);
    const { obtain, home, bin } = bareMachine({ LIBTORCH_NODE_INDEX: index.url });
    const torch = join(writeFiles(join(home, 'site-packages'), unpacked(version)), 'torch');
    const answer = JSON.stringify(join(torch, '__init__.py'));
    writeFiles(bin, { python3: script(`if (args[0] === '-c') console.log(${answer}); else process.exit(1);`) });
    expect((await obtain()).found.path === torch).toBe(used);
    expect(index.downloads).toHaveLength(used ? 0 : 1);

    rmSync(torch, { recursive: true });
    expect((await obtain()).found.path).toContain('.cache');
  });

  test("a conda environment's PyTorch is used", async () => {
    const { obtain, home } = bareMachine();
    const packages = writeFiles(join(home, 'env/lib/python3.12/site-packages'), unpacked('2.13.0'));
    expect((await obtain({}, { CONDA_PREFIX: join(home, 'env') })).found.path).toBe(join(packages, 'torch'));
  });

  test('pip comes before the index, which follows when pip fails', async () => {
    const index = await serveIndex(torchWheel('2.14.1+cpu'));
    const { obtain, home, bin } = bareMachine({ LIBTORCH_NODE_INDEX: index.url });
    writeFiles(home, cpu);
    const pip = `if (args[0] !== 'download') process.exit(0);
      if (args.at(-1) !== 'torch==2.13.0+cpu' || !args.includes('--no-deps')) process.exit(1);
      fs.copyFileSync('${cpuName}', args[args.indexOf('-d') + 1] + '/${cpuName}');`;
    writeFiles(bin, { pip: script(pip) });
    expect((await obtain()).found.version).toBe('2.13.0');
    expect(index.downloads).toEqual([]);
    expect((await obtain({ version: '2.14.1' })).found.version).toBe('2.14.1');
  });
});

describe('--from', () => {
  test('takes a wheel, a folder of wheels, a LibTorch zip and an unpacked LibTorch', async () => {
    const { obtain, home } = bareMachine();
    writeFiles(home, {
      [`wheels/${cpuName}`]: cpuBytes,
      'lib torch.zip': zip({ 'libtorch/lib/libtorch_cpu.so': '', 'libtorch/build-version': '2.12.1+cpu\n' }),
      ...unpacked('2.11.0'),
    });
    expect((await obtain({ from: `wheels/${cpuName}` })).found.version).toBe('2.13.0');
    expect(existsSync(join(home, 'wheels', cpuName))).toBe(true);
    expect((await obtain({ from: 'wheels' })).found.version).toBe('2.13.0');
    expect((await obtain({ from: 'lib torch.zip' })).found.version).toBe('2.12.1');
    expect((await obtain({ from: 'torch' })).found).toMatchObject({ version: '2.11.0', path: join(home, 'torch') });
  });

  test('finds the companions of a CUDA wheel beside it', async () => {
    const { obtain, home } = bareMachine();
    const torch = torchWheel('2.13.0', {}, ['nvidia-nccl-cu13==2.30.7']);
    writeFiles(home, { ...torch, ...wheel('nvidia_nccl_cu13', '2.30.7', { 'nvidia/nccl/lib/libnccl.so.2': 'nccl' }) });
    const { found } = await obtain({ from: Object.keys(torch)[0] });
    expect(readFileSync(join(found.path, '../nvidia/nccl/lib/libnccl.so.2'), 'utf8')).toBe('nccl');
  });

  test.each(['stored', 'deflated'] as const)('unpacks %s files, both empty and large', async (method) => {
    const { obtain, home } = bareMachine();
    const large = randomBytes(300_000);
    writeFiles(home, { 'torch.zip': zip({ ...unpacked('2.13.0'), 'torch/lib/libc10.so': large }, method) });
    const { found } = await obtain({ from: 'torch.zip' });
    expect(readFileSync(join(found.path, 'lib/libc10.so')).equals(large)).toBe(true);
    expect(readFileSync(join(found.path, 'lib/libtorch_cpu.so'))).toHaveLength(0);
  });

  const wrongSize = Buffer.from(cpuBytes);
  wrongSize.writeUInt32LE(1, wrongSize.indexOf('PK\x01\x02') + 24);
  const wrongChecksum = Buffer.from(cpuBytes);
  wrongChecksum[wrongChecksum.indexOf('PK\x01\x02') + 16] ^= 1;

  test.each([
    ['a cut file', cpuBytes.subarray(0, 300), {}, 'It is damaged, or neither a wheel nor a LibTorch zip'],
    ['a web page', '<html>Sign in</html>', {}, 'It is damaged, or neither a wheel nor a LibTorch zip'],
    ['a changed file', wrongChecksum, {}, 'torch/version.py fails its checksum'],
    ['a file that outgrows its size', wrongSize, {}, 'torch/version.py is longer than its stated size'],
    ['a name that leaves the folder', zip({ 'torch/lib/../../../x': '' }), {}, 'invalid relative path'],
    ['another package', Object.values(wheel('numpy', '2.0'))[0], {}, 'holds no libtorch_cpu.so'],
    ['another version', cpuBytes, { version: '2.14.1' }, 'holds LibTorch 2.13.0 (CPU build), but LibTorch 2.14.1'],
    ['another build', cpuBytes, { cuda: true }, 'but LibTorch 2.13.0 (CUDA build) was asked for'],
    ['a missing file', '', { from: 'typo.whl' }, '--from typo.whl: there is no such file or folder'],
  ])('refuses %s, and leaves the cache empty', async (_, bytes, request, message) => {
    const { obtain, home, list } = bareMachine();
    writeFileSync(join(home, 'torch.whl'), bytes);
    const { code, stderr } = await obtain({ from: 'torch.whl', ...request });
    expect(code).toBe(1);
    expect(stderr).toContain(message);
    expect([...list('libtorch'), ...list('unfinished')]).toEqual([]);
  });
});
