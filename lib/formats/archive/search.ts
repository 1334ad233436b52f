import { type ModelSource, withBytes } from './bytes.js';
import { ZipArchive } from './zip.js';

/** The text of the records with such names. A damaged file has none, and the load that follows reports it. */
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
