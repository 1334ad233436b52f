import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { type LibTorch, libTorchIn } from './libtorch.js';
import { namesIn, PLATFORM } from './platform.js';

/** The file that marks a folder of the cache as an entry. If its format changes, use a new folder beside `v1`. */
export const ENTRY_FILE = 'entry.json';

export interface CacheEntry {
  /** Where the LibTorch is: relative to the entry, or absolute for one that was already on the machine. */
  libtorch: string;
  /** When `install` last chose it, in milliseconds since 1970. */
  chosenAt: number;
}

function userCache(): string {
  const { XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (XDG_CACHE_HOME && isAbsolute(XDG_CACHE_HOME)) return XDG_CACHE_HOME;
  if (process.platform === 'win32' && LOCALAPPDATA) return LOCALAPPDATA;
  return join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
}

export function cacheFolder(...inner: string[]): string {
  return join(userCache(), 'libtorch-node', 'v1', PLATFORM, ...inner);
}

export interface CachedLibTorch extends CacheEntry {
  folder: string;
  found: LibTorch;
}

function readEntry(folder: string): CachedLibTorch | undefined {
  try {
    const entry = JSON.parse(readFileSync(join(folder, ENTRY_FILE), 'utf8')) as CacheEntry;
    const found = libTorchIn(resolve(folder, entry.libtorch));
    return found && { ...entry, folder, found };
  } catch {
    // A damaged entry counts as absent, so `install` replaces it.
    return undefined;
  }
}

/** Every usable entry, with the most recently chosen first. */
export function cachedLibTorches(): CachedLibTorch[] {
  return namesIn(cacheFolder('libtorch'))
    .flatMap((name) => readEntry(cacheFolder('libtorch', name)) ?? [])
    .sort((a, b) => b.chosenAt - a.chosenAt);
}
