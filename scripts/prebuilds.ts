// Makes this platform's stripped prebuild from the addon that the tests run. With --renew, which `npm pack` passes, it
// only rebuilds an existing prebuild, so that a stale one never ships beside newer JavaScript. With --portable, it
// fails unless the prebuild runs on every Linux that PyTorch's wheel runs on.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PACKAGE_ROOT, PLATFORM } from '../lib/runtime/platform.js';
import { needsBeyondWheels } from './system-needs.js';

const prebuild = join(PACKAGE_ROOT, 'prebuilds', PLATFORM);

function makePrebuild(): void {
  // node-gyp empties the build/ folder of wherever it runs, so it runs in a folder of its own.
  const scratch = join(PACKAGE_ROOT, 'build-gyp');
  mkdirSync(scratch, { recursive: true });
  writeFileSync(join(scratch, 'binding.gyp'), JSON.stringify({ includes: ['../binding.gyp'] }));
  rmSync(prebuild, { recursive: true, force: true });

  // Without this, node-gyp downloads Node's headers, which nothing here uses.
  const nodeFolder = dirname(dirname(process.execPath));
  const headers = existsSync(join(nodeFolder, 'include/node/common.gypi')) ? { npm_config_nodedir: nodeFolder } : {};
  const options = ['--napi', '--strip', '--name', 'libtorch-node', '--target', process.versions.node];
  const tags = process.platform === 'linux' ? ['--tag-libc'] : [];
  const args = [require.resolve('prebuildify/bin.js'), ...options, ...tags, '--cwd', scratch, '--out', PACKAGE_ROOT];
  const env = { ...headers, ...process.env, npm_config_loglevel: 'error' };
  execFileSync(process.execPath, args, { env, stdio: ['ignore', 2, 2] });
  rmSync(scratch, { recursive: true });
  console.error(`Made ${prebuild}`);
  const needs =
    process.platform === 'linux'
      ? readdirSync(prebuild).flatMap((file) => needsBeyondWheels(join(prebuild, file)))
      : [];
  if (needs.length === 0) return;
  console.error(`It needs ${needs.join(', ')}, so older systems will compile. For a release, build it on Debian 12.`);
  if (process.argv.includes('--portable')) process.exitCode = 1;
}

if (!process.argv.includes('--renew') || existsSync(prebuild)) makePrebuild();
else console.error(`There is no prebuild for ${PLATFORM}, so users will compile. To ship one: npm run prebuilds`);
