// binding.gyp's one action: builds with cmake-js, then gives node-gyp the two files that ship.
import { execFileSync } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const products = resolve(process.argv[2] ?? '');
// node-gyp, when it is run in the checkout itself, takes build/ for its own files.
const usual = dirname(products) === join(root, 'build') ? 'build-cmake' : 'build';
const build = resolve(root, process.env.LIBTORCH_NODE_BUILD || usual);

const env = { ...process.env, LIBTORCH_NODE_BUILD: build, LIBTORCH_NODE_SANITIZE: '', MAKEFLAGS: '' };
execFileSync(process.execPath, [join(root, 'scripts', 'setup.mjs')], { env, stdio: 'inherit' });

/** @type {typeof import('../lib/runtime/builds.js')} */
const { BUILD_FILES } = createRequire(import.meta.url)('../dist/runtime/builds.js');
for (const file of BUILD_FILES) copyFileSync(join(build, 'Release', file), join(products, file));
