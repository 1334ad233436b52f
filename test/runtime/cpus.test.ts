import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cpuQuota } from '../../dist/runtime/cpus.js';
import { temporaryFolder } from '../helpers/index.js';

test.each([
  ['no control groups', '', {}, Infinity],
  ['no limit', '0::/\n', { 'cpu.max': 'max 100000\n' }, Infinity],
  ["a container's own root", '0::/\n', { 'cpu.max': '150000 100000\n' }, 1.5],
  ['a tighter ancestor', '0::/pod/app\n', { 'pod/cpu.max': '200000 100000', 'pod/app/cpu.max': '800000 100000' }, 2],
  [
    'version 1, mounted at the group itself',
    '5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n',
    { 'cpu,cpuacct/cpu.cfs_quota_us': '300000\n', 'cpu,cpuacct/cpu.cfs_period_us': '100000\n' },
    3,
  ],
  [
    'version 1 with no limit',
    '1:cpu:/\n',
    { 'cpu/cpu.cfs_quota_us': '-1', 'cpu/cpu.cfs_period_us': '100000' },
    Infinity,
  ],
])('the CPU quota with %s', (_, membership, files, quota) => {
  const mount = temporaryFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(mount, name)), { recursive: true });
    writeFileSync(join(mount, name), text);
  }
  expect(cpuQuota(membership, mount)).toBe(quota);
});
