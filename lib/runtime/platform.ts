import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

// An ES module bundle has no __dirname, and must still run far enough to report that the package was bundled.
export const PACKAGE_ROOT = resolve(typeof __dirname === 'string' ? __dirname : '.', '..', '..');
export const PLATFORM = `${process.platform}-${process.arch}`;
export const LIBRARY_SUFFIX = { win32: '.dll', darwin: '.dylib' }[process.platform as string] ?? '.so';

/** Whether this code runs from somewhere other than its own package. */
export const isBundled = (): boolean => !existsSync(join(PACKAGE_ROOT, 'dist', 'runtime', 'platform.js'));

/** The file name of a shared library, such as `libc10.so` for `c10`. */
export function libraryFile(name: string): string {
  return `${process.platform === 'win32' ? '' : 'lib'}${name}${LIBRARY_SUFFIX}`;
}

/** The sorted names in a folder; none where it cannot be read. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

/** Quotes text as one argument of a command that the user may paste into a shell. */
export function shellWord(text: string): string {
  if (/^[\w@%+=:,./-]+$/.test(text)) return text;
  return process.platform === 'win32' ? `"${text}"` : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** True on Alpine and other Linux systems built on musl. */
export function lacksGlibc(): boolean {
  if (process.platform !== 'linux') return false;
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return header.glibcVersionRuntime === undefined;
}

export const NEEDS_GLIBC = 'LibTorch needs glibc, which this system lacks. In Docker, use node:22-slim, not Alpine.';
