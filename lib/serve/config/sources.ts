// Finds the models in the paths that are served.
import type { Stats } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, join, parse, resolve } from 'node:path';
import { TorchError } from '../../support/errors.js';
import { quote } from '../protocol/errors.js';
import type { ModelPath } from '../settings/options.js';
import { CONFIG_FILE } from './config.js';

/** A model on disk: a bare file, or a folder of versions. */
export interface Source {
  readonly name: string;
  readonly path: string;
  readonly isFolder: boolean;
  /** Set for a file that was given by its own path, and not found by scanning a folder. */
  readonly isNamed?: true;
  /** The entry of `paths` that it was found through. */
  readonly origin: ModelPath;
}

/** Takes a line for the log about something that is skipped or ignored. */
export type Note = (line: string) => void;

export const VERSION = /^(0|[1-9]\d{0,14})$/;
export const TORCH_FILES = ['model.pt', 'model.pt2'];
const MODEL_FILE = /\.(pt|pt2|pth|torchscript)$/;

export const fileError = (message: string) => new TorchError('ERR_TORCH_MODEL_FILE', message);

export async function statOf(path: string): Promise<Stats | undefined> {
  try {
    return await stat(path);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes(`${(error as NodeJS.ErrnoException).code}`)) return undefined;
    throw error;
  }
}

/** Scans the paths for models. A client's model name is only looked up in the result, and never joined to a path. */
export async function findSources(origins: readonly ModelPath[], note: Note): Promise<Map<string, Source>> {
  const sources = new Map<string, Source>();
  for (const source of (await Promise.all(origins.map((origin) => sourcesIn(origin, note)))).flat()) {
    const other = sources.get(source.name);
    if (other)
      throw fileError(`${other.path} and ${source.path} would both be served as ${quote(source.name)}. Rename one.`);
    sources.set(source.name, source);
  }
  return sources;
}

async function sourcesIn(origin: ModelPath, note: Note): Promise<Source[]> {
  const path = resolve(origin.path);
  const stats = await statOf(path);
  if (!stats) throw fileError(`There is no file or folder at ${path}.`);
  if (!stats.isDirectory())
    return [{ name: origin.name ?? parse(path).name, path, isFolder: false, isNamed: true, origin }];
  if (await isModelFolder(path)) return [{ name: origin.name ?? basename(path), path, isFolder: true, origin }];

  const sources: Source[] = [];
  for (const entry of (await readdir(path)).filter((name) => !name.startsWith('.')).sort()) {
    const inner = join(path, entry);
    // A volume's lost+found cannot be read, and is no model.
    const names = await readdir(inner).catch(() => undefined);
    if (names?.some((name) => name === CONFIG_FILE || VERSION.test(name) || TORCH_FILES.includes(name))) {
      sources.push({ name: entry, path: inner, isFolder: true, origin });
    } else if (!names && MODEL_FILE.test(entry)) {
      sources.push({ name: parse(entry).name, path: inner, isFolder: false, origin });
    } else {
      const reason = names ? `it has no ${CONFIG_FILE}, numbered version or model.pt` : 'it is no model file';
      note(`Skipped ${JSON.stringify(inner)}: ${reason}.`);
    }
  }
  if (origin.name === undefined) return sources;
  // KServe mounts the files of one model in a folder, and passes the model's name separately.
  const [only, ...others] = sources;
  if (only && others.length === 0 && TORCH_FILES.includes(basename(only.path))) return [{ ...only, name: origin.name }];
  note(`Ignored the name ${quote(origin.name)}: the models in ${JSON.stringify(path)} have names of their own.`);
  return sources;
}

async function isModelFolder(path: string): Promise<boolean> {
  const names = await readdir(path);
  if (names.includes(CONFIG_FILE)) return true;
  const versions = names.filter((name) => VERSION.test(name));
  const contents = await Promise.all(versions.map((name) => readdir(join(path, name)).catch(() => [])));
  return contents.flat().some((name) => TORCH_FILES.includes(name));
}
