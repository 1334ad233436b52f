import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PRELOAD_FILE } from '../../../dist/runtime/builds.js';
import { chooseRuntime } from '../../../dist/runtime/load-addon.js';
import { root, runNodeWith } from '../../helpers/index.js';

const repeats = Number(process.env.LIFETIME_REPEATS ?? 2);

const answered = { code: 0, signal: null, stdout: 'answered\n', stderr: '' };
const exited = { code: 7, signal: null, stdout: '', stderr: '' };
const threw = {
  code: 1,
  signal: null,
  stdout: '',
  stderr: expect.stringMatching(/\nError: thrown on purpose\n[\s\S]*\nNode\.js v\S+\n$/),
};

const scenarios = [
  ...['load', 'call', 'batch', 'sequence', 'generation'].flatMap((work) => [
    ['normal', work, answered],
    ['exit', work, exited],
    ['uncaught', work, threw],
    ['terminate', work, answered],
  ]),
  ['workers', 'everything', exited],
  ['copies', 'call', exited],
];

/** A second copy of the package, with an addon of its own. */
let copy: string;

beforeAll(() => {
  copy = mkdtempSync(join(tmpdir(), 'libtorch-node-copy-'));
  for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(copy, name), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
  const addon = chooseRuntime().build.path;
  for (const file of [addon, join(dirname(addon), PRELOAD_FILE)]) {
    cpSync(file, file.replace(dirname(addon), join(copy, 'build', 'Release')));
  }
});

afterAll(() => rmSync(copy, { recursive: true, force: true }));

describe.concurrent.each(Array.from({ length: repeats }, (_, seed) => seed))('seed %i', (seed) => {
  test.each(scenarios)('%s during %s', async (ending, work, expected) => {
    const args = [join(__dirname, 'child.cjs'), ending, work, String(seed), copy];
    expect(await runNodeWith(args, { timeout: 100_000 })).toEqual(expected);
  });
});
