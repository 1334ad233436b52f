// Fetches PyTorch's CUDA build, and compiles the fake runtime of test/fake-cuda against its headers.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fingerprint } from '../dist/runtime/builds.js';
import { type LibTorch, libTorchIn } from '../dist/runtime/libtorch.js';
import { python } from './python.js';

const root = resolve(__dirname, '..');
const SOURCES = 'test/fake-cuda/native';

/** Returns the variables under which a process, of Node or of Python, runs LibTorch's CUDA code on the fake. */
export function fakeCudaEnvironment(): Record<string, string> {
  const libtorch = libTorchIn(dirname(dirname(python('cuda')))) as LibTorch;
  const nvidia = join(dirname(libtorch.path), 'nvidia');
  const toolkit = join(nvidia, 'cu13');
  const folder = join(root, '.cache', 'fake-cuda', fingerprint(SOURCES));
  const library = join(folder, 'libcuda.so.1');
  // The linker looks for this name when a package is compiled. It is made last, so it also marks a finished build.
  const link = join(folder, 'libcuda.so');
  if (!existsSync(link)) {
    mkdirSync(folder, { recursive: true });
    const files = readdirSync(join(root, SOURCES)).filter((name) => name.endsWith('.cc'));
    const headers = [toolkit, join(nvidia, 'cudnn')].flatMap((each) => ['-isystem', join(each, 'include')]);
    const options = ['-std=c++20', '-Wall', '-Wextra', '-shared', '-fPIC', '-Wl,-soname,libcuda.so.1', `-I${root}`];
    execFileSync(process.env.CXX || 'c++', [...options, ...headers, '-x', 'c++', '-', '-o', library, '-ldl'], {
      input: files.map((name) => `#include "${SOURCES}/${name}"\n`).join(''),
      stdio: ['pipe', 2, 2],
    });
    symlinkSync('libcuda.so.1', link);
  }
  return {
    LIBTORCH: libtorch.path,
    LD_PRELOAD: library,
    CUDA_HOME: toolkit,
    LIBRARY_PATH: folder,
    TRITON_LIBCUDA_PATH: folder,
  };
}
