import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { hostProblem, runsOnGpu } from '../../../dist/formats/aoti/machine.js';
import { load, loadSync, runtime } from '../../../dist/index.js';
import { zip } from '../../../scripts/zip.js';
import { expectError, temporaryFolder } from '../../helpers/index.js';
import { wrapper } from './generated.js';

const inputs = [{ name: 'arg0_1', axes: [2] }];

/** The package's library is not valid, so a package that wrongly passes the checks fails with another message. */
function archive(metadata = {}, changes: Record<string, string | undefined> = {}) {
  const records = {
    'a.wrapper_metadata.json': JSON.stringify({ AOTI_DEVICE_KEY: 'cpu', ...metadata }),
    'a.wrapper.cpp': wrapper({ inputs }),
    'a.wrapper.so': 'not machine code',
    ...changes,
  };
  const kept = Object.entries(records).filter(([, content]) => content !== undefined);
  const named = kept.map(([name, content]) => [`m/data/aotinductor/model/${name}`, content]);
  return zip({ ...Object.fromEntries(named), 'm/.data/version': '6\n' });
}

afterEach(() => vi.unstubAllEnvs());

describe('a package is refused before its code is loaded', () => {
  const weightless = wrapper({ inputs, head: 'std::move(cubin_dir),\n false)' });
  const float8 = wrapper({ inputs: [{ ...inputs[0], dtype: 'float8_e5m2' }] });

  test.each([
    ['for another system', archive({ AOTI_PLATFORM: 'aix' }), ['aix', process.platform, 'Compile it again']],
    ['for another processor', archive({ AOTI_MACHINE: 'mips64' }), ['mips64', process.arch]],
    ['with no library', archive({}, { 'a.wrapper.so': undefined }), ['package_cpp_only']],
    ['with no weights', archive({}, { 'a.wrapper.cpp': weightless }), ['package_constants_in_so']],
    ['with no generated code', archive({}, { 'a.wrapper.cpp': undefined }), ['describes its inputs']],
    ['with generated code of another form', archive({}, { 'a.wrapper.cpp': 'int main() {}' }), ['no entry point']],
    ['with damaged metadata', archive({}, { 'a.wrapper_metadata.json': '{' }), ['aoti_compile_and_package']],
    ['that takes a dtype JavaScript lacks', archive({}, { 'a.wrapper.cpp': float8 }), ['float8_e5m2']],
  ])('%s', async (_name, bytes, message) => {
    await expectError(load(bytes), { code: 'ERR_TORCH_MODEL_FILE', message });
  });

  test.runIf(process.platform === 'linux')('for an instruction set that this CPU lacks', async () => {
    const bytes = archive({ AOTI_CPU_ISA: 'AVX9000' });
    await expectError(load(bytes), { code: 'ERR_TORCH_MODEL_FILE', message: ['instruction set AVX9000'] });
  });

  test.skipIf(runtime().cuda.available)('for a GPU, where there is none', async () => {
    const bytes = archive({ AOTI_DEVICE_KEY: 'cuda' });
    await expectError(load(bytes), { code: 'ERR_TORCH_DEVICE', message: ['compiled for cuda'] });
  });

  test.each([
    ['cuda', 'cpu'],
    ['cpu', 'cuda:0'],
  ])('for %s, on %s', async (kind, device) => {
    const loading = load(archive({ AOTI_DEVICE_KEY: kind }), { device });
    await expectError(loading, { code: 'ERR_TORCH_DEVICE', message: [`compiled for ${kind}`, device] });
  });

  test.each([{ dtype: 'float16' }, { grad: true }] as const)('with %o', async (options) => {
    await expectError(load(archive(), options), { code: 'ERR_TORCH_ARGUMENT', message: Object.keys(options) });
  });
});

test('instruction sets are compared flag by flag', () => {
  const flags = new Set(['avx2', 'fma', 'f16c', 'avx512f', 'avx512dq', 'avx512vl', 'avx512bw']);
  const problem = (name: string) => hostProblem({ AOTI_CPU_ISA: name }, flags);
  expect(['AVX2', 'AVX512', 'INVALID_VEC_ISA', ''].map(problem)).toEqual(Array(4).fill(undefined));
  expect(problem('AVX512 AVX512_VNNI AMX_TILE')).toMatch(/lacks avx512_vnni, amx_tile$/);
});

test.each([
  [80, 86, false, true],
  [86, 80, false, false],
  [80, 90, false, false],
  [80, 90, true, true],
  [90, 80, true, false],
])('kernels for sm_%d on sm_%d, with PTX %s, run: %s', (compiled, actual, portable, runs) => {
  expect(runsOnGpu(compiled, actual, portable)).toBe(runs);
});

test('a library that does not open leaves no files and no exit listener', async () => {
  const folder = temporaryFolder();
  const listeners = process.listenerCount('exit');
  vi.stubEnv('TMPDIR', folder);
  for (const open of [load, loadSync]) {
    await expectError(() => open(archive()), { code: 'ERR_TORCH_MODEL_FILE', message: ['a.wrapper.so'] });
  }
  expect(readdirSync(folder)).toEqual([]);
  expect(process.listenerCount('exit')).toBe(listeners);
});

test('a temporary folder that cannot be written is named', async () => {
  vi.stubEnv('TMPDIR', join(temporaryFolder(), 'absent'));
  await expectError(load(archive()), { code: 'ERR_TORCH_RUNTIME', message: ['absent', 'TMPDIR'] });
});
