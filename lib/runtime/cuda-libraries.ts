import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { namesIn } from './platform.js';

/** Each after those that it needs. Others in those folders, such as nvblas, would take over symbols of LibTorch's. */
const ORDER =
  'nvJitLink cudart nvrtc-builtins nvrtc cublasLt cublas cusparse cusolver cudnn cudnn_graph cudnn_ops cudnn_\\w+'
    .split(' ')
    .map((name) => new RegExp(`^lib${name}\\.so\\.\\d`));

/**
 * The wheel's own CUDA libraries that must be opened before LibTorch. NVIDIA's find one another by name, and for that
 * `LD_LIBRARY_PATH` comes first, so an older toolkit there would be mixed in. One that is open already is never sought.
 */
export function cudaLibrariesToPreload(libtorch: string, searchPath = process.env.LD_LIBRARY_PATH ?? ''): string[] {
  const nvidia = join(dirname(libtorch), 'nvidia');
  const hasRival = (name: string) => searchPath.split(delimiter).some((each) => each && existsSync(join(each, name)));
  const libraries = namesIn(nvidia).flatMap((wheel) => {
    const folder = join(nvidia, wheel, 'lib');
    return namesIn(folder).map((name) => ({
      name,
      path: join(folder, name),
      rank: ORDER.findIndex((each) => each.test(name)),
    }));
  });
  // NVRTC has no path to its built-ins at all.
  const wanted = libraries.filter(({ name, rank }) => rank >= 0 && (hasRival(name) || name.includes('builtins')));
  return wanted.sort((a, b) => a.rank - b.rank).map(({ path }) => path);
}
