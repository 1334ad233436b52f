import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { namesIn } from './platform.js';

/** In dependency order. Other NVIDIA libraries, such as nvblas, would override LibTorch's symbols and are left out. */
const ORDER =
  'nvJitLink cudart nvrtc-builtins nvrtc cublasLt cublas cusparse cusolver cudnn cudnn_graph cudnn_ops cudnn_\\w+'
    .split(' ')
    .map((name) => new RegExp(`^lib${name}\\.so\\.\\d`));

/**
 * The wheel's own CUDA libraries that must be opened before LibTorch. NVIDIA's libraries load one another by name, and
 * the loader searches `LD_LIBRARY_PATH` first, so an older toolkit there would be mixed in. The loader does not search
 * for a library that is already open.
 */
export function cudaLibrariesToPreload(libtorch: string, searchPath = process.env.LD_LIBRARY_PATH ?? ''): string[] {
  const nvidia = join(dirname(libtorch), 'nvidia');
  const isOnSearchPath = (name: string) =>
    searchPath.split(delimiter).some((each) => each && existsSync(join(each, name)));
  const libraries = namesIn(nvidia).flatMap((wheel) => {
    const folder = join(nvidia, wheel, 'lib');
    return namesIn(folder).map((name) => ({
      name,
      path: join(folder, name),
      rank: ORDER.findIndex((each) => each.test(name)),
    }));
  });
  // NVRTC has no search path that leads to its built-ins library, so that library is always preloaded.
  const wanted = libraries.filter(({ name, rank }) => rank >= 0 && (isOnSearchPath(name) || name.includes('builtins')));
  return wanted.sort((a, b) => a.rank - b.rank).map(({ path }) => path);
}
