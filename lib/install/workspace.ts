import { rmSync } from 'node:fs';
import { mkdir, rename, rm, stat, utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { cacheFolder } from '../runtime/cache.js';
import { namesIn } from '../runtime/platform.js';
import { say } from './progress.js';

const HEARTBEAT_MS = 2000;
const ABANDONED_AFTER_MS = 60_000;
const REMOVAL = { recursive: true, force: true, maxRetries: 3 };
const host = encodeURIComponent(hostname());

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

// A process id proves nothing if containers share the cache or the id was reused, so the heartbeat is checked too.
async function isAbandoned(workspace: string): Promise<boolean> {
  const [, pid, owner] = basename(workspace).split('@');
  if (owner === host && !isRunning(Number(pid))) return true;
  const stats = await stat(workspace).catch(() => undefined);
  return !stats || Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS;
}

async function waitForEarlierRuns(own: string): Promise<void> {
  for (const name of namesIn(dirname(own))) {
    if (name >= basename(own)) break;
    const other = join(dirname(own), name);
    if (!(await isAbandoned(other))) say('Waiting for another install to finish');
    while (!(await isAbandoned(other))) await sleep(200);
    await rm(other, REMOVAL);
  }
}

/**
 * Runs `work` in an empty folder on the cache's file system. It first waits for every earlier run, and removes the
 * folders of runs that were killed. Waiting only avoids duplicate downloads: `publish` keeps the cache consistent.
 */
export async function withWorkspace<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = cacheFolder('unfinished', `${Date.now()}@${process.pid}@${host}`);
  await mkdir(folder, { recursive: true });
  const heartbeat = setInterval(() => utimes(folder, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  const removeAtExit = () => rmSync(folder, REMOVAL);
  process.once('exit', removeAtExit);
  try {
    await waitForEarlierRuns(folder);
    return await work(folder);
  } finally {
    await rm(folder, REMOVAL);
    clearInterval(heartbeat);
    process.off('exit', removeAtExit);
  }
}

/** Moves a finished folder into the cache by renaming it. The folder that it replaces is removed with the workspace. */
export async function publish(finished: string, target: string): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  await rename(target, `${finished}.replaced`).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  await rename(finished, target).catch((error: NodeJS.ErrnoException) => {
    // Another run has just put the same thing there.
    if (error.code !== 'ENOTEMPTY' && error.code !== 'EEXIST') throw error;
  });
}
