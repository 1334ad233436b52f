// The newest system libraries that a Linux binary asks for, against those that PyTorch's wheels do (manylinux_2_28).
import { readFileSync } from 'node:fs';
import { compareVersions } from '../lib/install/requirements.js';

const OF_WHEELS: Record<string, string> = { GLIBC: '2.28', GLIBCXX: '3.4.24', CXXABI: '1.3.11', GCC: '7.0.0' };

/** The symbol versions in the file that some system with a working wheel lacks. */
export function needsBeyondWheels(file: string): string[] {
  const versions = readFileSync(file, 'latin1').matchAll(/(?<=\0)(GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)(?=\0)/g);
  const newer = [...versions].filter(
    ([, name = '', version = '']) => compareVersions(version, OF_WHEELS[name] ?? '') > 0,
  );
  return [...new Set(newer.map(([whole]) => whole))];
}
