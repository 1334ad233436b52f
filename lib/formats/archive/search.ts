import { type ModelSource, withBytes } from './bytes.js';
import { ZipArchive } from './zip.js';

/** The text of each record whose name matches. A damaged file gives none, and the load itself reports the damage. */
export function textsOf(source: ModelSource, names: RegExp): string[] {
  try {
    return withBytes(source, (bytes) => {
      const archive = new ZipArchive(bytes);
      return archive.names.filter((name) => names.test(name)).map((name) => archive.read(name).toString('latin1'));
    });
  } catch {
    return [];
  }
}

/** The value beside the first pattern that occurs in the source code of a TorchScript file. */
export function matchSourceCode<T>(source: ModelSource, table: readonly (readonly [RegExp, T])[]): T | undefined {
  const code = textsOf(source, /\.py$/);
  return table.find(([pattern]) => code.some((text) => pattern.test(text)))?.[1];
}
