import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadTyped } from '../../../dist/typed/index.js';
import { expectClose, expectError, modelPath, readAnswers, root } from '../../helpers/index.js';
import { start } from '../../install/machine.js';
import { cli } from '../cli.js';

const project = mkdtempSync(join(tmpdir(), 'libtorch-node-test-'));
const values = ['ranker_traced', 'recurrent', 'scalars', 'containers', 'objects'].map((name) => `values/${name}`);
const models = [...values, 'cli/reserved_words', 'cli/odd_keys', 'exported/2.13/nested.pt2'];
const types = (model: string, ...args: string[]) => cli(['types', modelPath(model), ...args], { cwd: project });
const generated = (name: string) => createRequire(__filename)(join(project, `${name}.js`));
let compiled: { code: number; stdout: string };

beforeAll(async () => {
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(root, join(project, 'node_modules', 'libtorch-node'));
  symlinkSync(join(root, 'node_modules', '@types'), join(project, 'node_modules', '@types'));
  await Promise.all(models.map((model) => types(model, '--out', `${basename(model, '.pt2')}.ts`)));
  await types('values/ranker_traced', '--out', 'as-module.mts');
  copyFileSync(join(__dirname, 'typed-calls.ts'), join(project, 'calls.ts'));
  const strict = { strict: true, noUnusedLocals: true, exactOptionalPropertyTypes: true, isolatedModules: true };
  const compilerOptions = { ...strict, module: 'node16', target: 'es2022', types: ['node'], declaration: true };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  compiled = await start(join(root, 'node_modules/.bin/tsc'), ['-p', project]).ended;
});

afterAll(() => rmSync(project, { recursive: true }));

test('right calls compile, and wrong ones do not', () => {
  expect(compiled).toMatchObject({ code: 0, stdout: '' });
});

test("the typed loader gives PyTorch's answers, as CommonJS and as an ES module", async () => {
  const [{ args, result }] = Object.values(readAnswers('values/ranker_traced'));
  const path = modelPath('values/ranker_traced');
  expectClose(await (await generated('ranker_traced').load(path)).forward(...args), result);
  const program = `import { loadSync } from './as-module.mjs'; console.log(loadSync(process.argv[1]).methods[0])`;
  const { stdout } = await start(process.execPath, ['--input-type=module', '-e', program, path], { cwd: project })
    .ended;
  expect(stdout).toBe('forward\n');
});

test.each(models)('the loader of %s takes its own file', (model) => {
  expect(generated(basename(model, '.pt2')).loadSync(modelPath(model)).methods).not.toEqual([]);
});

test('a changed signature, a changed key or a lost method fails the load, and says what changed', async () => {
  const code = 'ERR_TORCH_MODEL_FILE';
  const message = ['libtorch-node types', 'forward was (ids: tensor, gain', 'forward is  (x: tensor) -> tensor'];
  await expectError(generated('recurrent').load(modelPath('values/tensors')), { code, message });
  await expectError(() => generated('recurrent').loadSync(modelPath('values/scalars')), {
    code,
    message: ['forward is gone'],
  });
  await expectError(generated('odd_keys').load(modelPath('cli/odd_keys_and_one')), { code, message: ['"added"'] });
  expect((await generated('odd_keys').load(modelPath('cli/odd_keys_reordered'))).methods).toEqual(['forward']);
});

test('a contract that version 0.1.0 stored still holds', async () => {
  const methods = {
    grow: {
      signature:
        '(box: namedtuple[corners: tensor, label: str, score: optional[float]]) -> ' +
        'namedtuple[corners: tensor, label: str, score: optional[float]]',
      keys: {},
    },
    by_int: { signature: '(d: dict[int, str]) -> dict[int, str]', keys: {} },
  };
  expect((await loadTyped({ version: 1, methods }, modelPath('values/containers'))).methods).toContain('grow');
  await expectError(loadTyped({ version: 2, methods }, modelPath('values/containers')), { code: 'ERR_TORCH_ARGUMENT' });
});

test('--check passes a current file, with CRLF too, and fails a stale or missing one without writing', async () => {
  const { stdout } = await types('values/recurrent', '--name', 'net');
  const check = (model: string, out = 'net.txt') => types(model, '--name', 'net', '--out', out, '--check');
  writeFileSync(join(project, 'net.txt'), stdout.replaceAll('\n', '\r\n'));
  expect(await check('values/tensors')).toMatchObject({ code: 1, stderr: expect.stringContaining('is out of date') });
  expect((await check('values/recurrent')).code).toBe(0);
  expect((await check('values/recurrent', 'absent.ts')).stderr).toContain('does not exist');
});

test('a file that it did not write is never overwritten', async () => {
  writeFileSync(join(project, 'notes.txt'), 'mine');
  expect((await types('values/recurrent', '--out', 'notes.txt')).code).toBe(1);
  expect(readFileSync(join(project, 'notes.txt'), 'utf8')).toBe('mine');
});
