import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { posix } from 'node:path';

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** The CPU quota of this process's control groups, in CPUs, or Infinity. The limits of ancestor groups apply too. */
export function cpuQuota(membership = read('/proc/self/cgroup'), mount = '/sys/fs/cgroup'): number {
  let quota = Infinity;
  for (const [, controllers = '', group = '/'] of membership.matchAll(/^\d+:([^:\n]*):(\/.*)$/gm)) {
    if (controllers !== '' && !controllers.split(',').includes('cpu')) continue;
    for (let folder = posix.normalize(group); ; folder = posix.dirname(folder)) {
      const file = (name: string) => read(posix.join(mount, controllers, folder, name));
      const limit = controllers === '' ? file('cpu.max') : `${file('cpu.cfs_quota_us')} ${file('cpu.cfs_period_us')}`;
      const [granted = 0, period = 0] = limit.trim().split(/\s+/).map(Number);
      if (granted > 0 && period > 0) quota = Math.min(quota, granted / period);
      if (folder === '/') break;
    }
  }
  return quota;
}

/** LibTorch counts the machine's cores, which in a container can be many times what the process may use. */
export function usableCpus(): number {
  return Math.max(1, Math.min(availableParallelism(), Math.floor(cpuQuota())));
}
