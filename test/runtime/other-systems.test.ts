// What would be chosen on Windows and macOS. Nothing of theirs is run.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root, temporaryFolder } from '../helpers/paths.js';
import { bareMachine, writeFiles } from '../install/machine.js';

async function evaluateOn(platform: string, module: string, expression: string) {
  const program = `Object.defineProperty(process, 'platform', { value: '${platform}' });
    const it = require(${JSON.stringify(join(root, 'dist', module))});
    (async () => ${expression})().catch((error) => error.message).then((value) => console.log(JSON.stringify(value)));`;
  return JSON.parse((await bareMachine().node(['-e', program]).ended).stdout);
}

test.each([
  [false, ['torch_cpu.dll']],
  [true, ['caffe2_nvrtc.dll', 'cudnn_ops64_9.dll', 'torch_cpu.dll', 'torch_cuda.dll']],
])('Windows opens each part of LibTorch itself (CUDA: %s)', async (cudaBuild, names) => {
  const files = ['torch.dll', 'torch_python.dll', 'cudnn.lib', ...names].map((name) => [`lib/${name}`, '']);
  const path = writeFiles(temporaryFolder(), Object.fromEntries(files));
  const opened = await evaluateOn(
    'win32',
    'runtime/load-addon.js',
    `it.librariesToOpen(${JSON.stringify({ path, cudaBuild })})`,
  );
  expect(opened).toEqual(names.map((name) => join(path, 'lib', name)));
});

test('Windows does not ask pip for a CUDA build, and macOS has none', async () => {
  const usesPip = "[true, false].map((cuda) => it.defaultSources(cuda).some(({ name }) => name === 'pip'))";
  expect(await evaluateOn('win32', 'install/sources.js', usesPip)).toEqual([false, true]);
  expect(await evaluateOn('darwin', 'install/install.js', 'it.install({ cuda: true })')).toContain(
    'no CUDA build for macOS',
  );
});
