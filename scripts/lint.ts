// Checks the format and lints every TypeScript, C++ and Python file. With --fix it also rewrites what it can.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { findLayerProblems } from './layers.js';
import { python } from './python.js';

const root = resolve(__dirname, '..');
const fix = process.argv.includes('--fix');
const tools = dirname(python('lint'));

function sources(...patterns: string[]): string[] {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard', ...patterns];
  const listed = execFileSync('git', args, { cwd: root, encoding: 'utf8' }).split('\0');
  return listed.filter((file) => file !== '' && existsSync(join(root, file)));
}

const cpp = sources('*.cc', '*.h');
const py = sources('*.py');
const biome = require.resolve('@biomejs/biome/bin/biome');

const checks: [name: string, command: string, ...args: string[]][] = [
  ['Biome', process.execPath, biome, 'check', '--error-on-warnings', ...(fix ? ['--write'] : [])],
  ['clang-format', join(tools, 'clang-format'), ...(fix ? ['-i'] : ['--dry-run', '--Werror']), ...cpp],
  ['cpplint', join(tools, 'cpplint'), '--quiet', ...cpp],
  ['ruff check', join(tools, 'ruff'), 'check', '--quiet', ...(fix ? ['--fix'] : []), ...py],
  ['ruff format', join(tools, 'ruff'), 'format', ...(fix ? [] : ['--check']), ...py],
  ['mypy', join(tools, 'mypy'), ...py.filter((file) => !file.startsWith('test/'))],
];

for (const [name, command, ...args] of checks) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: 'inherit' });
  console.log(`${name}: ${status === 0 ? 'ok' : (error?.message ?? 'FAILED')}`);
  if (status !== 0) process.exitCode = 1;
}

const layered = sources('lib/*.ts', 'lib/*.mts', 'native/*.cc', 'native/*.h');
const problems = findLayerProblems(new Map(layered.map((file) => [file, readFileSync(join(root, file), 'utf8')])));
console.log(`layers: ${problems.length === 0 ? 'ok' : `FAILED\n${problems.join('\n')}`}`);
if (problems.length > 0) process.exitCode = 1;
