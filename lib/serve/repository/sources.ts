import type { Stats } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, join, parse, resolve } from 'node:path';
import { TorchError } from '../../support/errors.js';
import { quote } from '../protocol/errors.js';
import type { ModelPath } from '../settings/options.js';
import { CONFIG_FILE, chooseVersions, fileIn, parseConfig } from './config.js';
import type { ModelConfig } from './config-schema.js';

/** A model on disk: a bare file, or a folder of versions. */
export interface Source {
  readonly name: string;
  readonly path: string;
  readonly isFolder: boolean;
  /** A file that was asked for by its own path, and not found in a folder. */
  readonly isNamed?: true;
  /** The entry of `paths` that it was found through. */
  readonly origin: ModelPath;
}

export interface VersionSource {
  readonly source: Source;
  readonly version: string;
  readonly file: string;
  readonly config: ModelConfig;
  /** Changes when the file or the config does. */
  readonly fingerprint: string;
}

const VERSION = /^(0|[1-9]\d{0,14})$/;
const MODEL_FILE = /\.(pt|pt2|pth|torchscript)$/;
const DEFAULT_FILES = ['model.pt', 'model.pt2'];

const fileError = (message: string) => new TorchError('ERR_TORCH_MODEL_FILE', message);

async function statOf(path: string): Promise<Stats | undefined> {
  try {
    return await stat(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** Every model that the paths hold now. Names are only ever looked up in this, so none can lead to another file. */
export async function findSources(origins: readonly ModelPath[]): Promise<Map<string, Source>> {
  const sources = new Map<string, Source>();
  for (const source of (await Promise.all(origins.map(sourcesIn))).flat()) {
    const other = sources.get(source.name);
    if (other)
      throw fileError(`${other.path} and ${source.path} would both be served as ${quote(source.name)}. Rename one.`);
    sources.set(source.name, source);
  }
  return sources;
}

async function sourcesIn(origin: ModelPath): Promise<Source[]> {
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
    if (names?.some((name) => name === CONFIG_FILE || VERSION.test(name))) {
      sources.push({ name: entry, path: inner, isFolder: true, origin });
    } else if (!names && MODEL_FILE.test(entry)) {
      sources.push({ name: parse(entry).name, path: inner, isFolder: false, origin });
    }
  }
  return sources;
}

async function isModelFolder(path: string): Promise<boolean> {
  const names = await readdir(path);
  if (names.includes(CONFIG_FILE)) return true;
  const versions = names.filter((name) => VERSION.test(name));
  const contents = await Promise.all(versions.map((name) => readdir(join(path, name)).catch(() => [])));
  return contents.flat().some((name) => DEFAULT_FILES.includes(name));
}

/** The versions of a model that should be served, in ascending order. */
export async function versionsOf(source: Source): Promise<VersionSource[]> {
  const configFile = join(source.path, CONFIG_FILE);
  const text = source.isFolder && (await statOf(configFile)) ? await readFile(configFile, 'utf8') : undefined;
  // With no config there is nobody to ask for merging, and it changes no answer.
  const config = parseConfig(text ?? 'dynamic_batching {}');
  const describe = async (version: number, candidates: readonly string[]): Promise<VersionSource> => {
    for (const file of candidates) {
      const stats = await statOf(file);
      if (!stats) continue;
      const fingerprint = [file, stats.ino, stats.size, stats.mtimeMs, text].join('\n');
      return { source, version: String(version), file, config, fingerprint };
    }
    throw fileError(`Version ${version} has no file named ${candidates.map((file) => basename(file)).join(' or ')}.`);
  };
  if (!source.isFolder) return [await describe(1, [source.path])];

  const present = (await readdir(source.path)).filter((name) => VERSION.test(name)).map(Number);
  const versions = chooseVersions(config, present);
  if (versions.length === 0)
    throw fileError('There is no version to serve. Put model.pt in a folder named 1, and check version_policy.');
  const names = config.default_model_filename ? [config.default_model_filename] : DEFAULT_FILES;
  return Promise.all(
    versions.map((version) =>
      describe(
        version,
        names.map((name) => fileIn(join(source.path, String(version)), name)),
      ),
    ),
  );
}
