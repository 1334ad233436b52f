// The shared libraries that PyTorch's CPU wheels hold, and whose licences each one brings with it.

export interface Component {
  name: string;
  /** Matches the file name of each library that holds some of it. */
  files: RegExp;
  /** Given if it is in those libraries only on some platforms. */
  platforms?: string[];
  /** As an SPDX expression. */
  licence: string;
  /** Files of the folder `licences` beside this one. PyTorch's wheel has the texts of the components that list none. */
  texts: string[];
  source?: string;
}

const INTEL = 'LicenseRef-Intel-Simplified-Software-License';

const COMPONENTS: Component[] = [
  {
    name: 'PyTorch, and the libraries that it is built from',
    files: /^(lib)?(torch|torch_cpu|c10|omp|uv)\./,
    licence: 'BSD-3-Clause AND BSD-2-Clause AND Apache-2.0 AND Apache-2.0 WITH LLVM-exception AND BSL-1.0 AND MIT',
    texts: [],
    source: 'https://github.com/pytorch/pytorch',
  },
  {
    name: 'Intel oneAPI Math Kernel Library',
    files: /^(lib)?torch_cpu\./,
    platforms: ['linux-x64', 'win32-x64'],
    licence: INTEL,
    texts: ['intel.txt', 'intel-mkl-third-party.txt'],
  },
  {
    name: 'Intel OpenMP',
    files: /^libiomp5md\./,
    licence: INTEL,
    texts: ['intel.txt', 'intel-openmp-third-party.txt'],
  },
  {
    name: "GCC's run-time libraries",
    files: /^lib(gomp|gfortran)\b/,
    licence: 'GPL-3.0-or-later WITH GCC-exception-3.1',
    texts: ['gpl-3.txt', 'gcc-runtime-exception.txt'],
    source: 'https://gcc.gnu.org/releases.html',
  },
  {
    name: 'OpenBLAS',
    files: /^libopenblas/,
    licence: 'BSD-3-Clause',
    texts: ['openblas.txt', 'lapack.txt'],
    source: 'https://github.com/OpenMathLib/OpenBLAS',
  },
  {
    name: 'Arm Compute Library',
    files: /^libarm_compute/,
    licence: 'MIT',
    texts: ['arm-compute.txt'],
    source: 'https://github.com/ARM-software/ComputeLibrary',
  },
];

const IS_SHARED_LIBRARY = /\.(so(\.\d+)*|dylib|dll)$/;
/** What only Python, or PyTorch's own tests, would load. */
const UNUSED =
  /^(lib)?(shm|torch_python|torch_global_deps|iompstubs5md|aoti_custom_ops|backend_with_compiler|\w+_test)\./;

/** The libraries among `names` that a package needs, and their components. A library that is not known is refused. */
export function contentsOf(names: string[], platform: string): { libraries: string[]; components: Component[] } {
  const libraries = names.filter((name) => IS_SHARED_LIBRARY.test(name) && !UNUSED.test(name));
  const possible = COMPONENTS.filter(({ platforms }) => platforms?.includes(platform) ?? true);
  const unknown = libraries.filter((name) => !possible.some(({ files }) => files.test(name)));
  if (unknown.length > 0) {
    throw new Error(`The licence of ${unknown.join(', ')} is not known. List it in scripts/packages/contents.ts.`);
  }
  return { libraries, components: possible.filter(({ files }) => libraries.some((name) => files.test(name))) };
}
