import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadTyped } from '../../../dist/typed/index.js';
import { expectClose, expectError, modelPath, readAnswers } from '../../helpers/index.js';
import { compileProject, createProject } from '../../helpers/typescript-project.js';
import { start } from '../../install/machine.js';
import { cli } from '../cli.js';

const project = createProject();
const values = ['ranker_traced', 'recurrent', 'scalars', 'containers', 'objects'].map((name) => `values/${name}`);
const archives = ['exported/2.13/nested.pt2', 'generate/tagger.pt2', 'generate/t5.pt2'];
const models = [...values, ...archives, 'cli/reserved_words', 'cli/odd_keys'];
const types = (model: string, ...args: string[]) => cli(['types', modelPath(model), ...args], { cwd: project });
const generated = (name: string) => createRequire(__filename)(join(project, `${name}.js`));
let compiled: { code: number; stdout: string };

beforeAll(async () => {
  await Promise.all(models.map((model) => types(model, '--out', `${basename(model, '.pt2')}.ts`)));
  await types('values/ranker_traced', '--out', 'as-module.mts');
  copyFileSync(join(__dirname, 'typed-calls.ts'), join(project, 'calls.ts'));
  const stricter = { noUnusedLocals: true, exactOptionalPropertyTypes: true, isolatedModules: true };
  compiled = await compileProject(project, { ...stricter, declaration: true });
});

afterAll(() => rmSync(project, { recursive: true }));

test('correct calls compile, and wrong calls do not', () => {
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

test.each(models)('the loader of %s accepts the file that it was generated from', (model) => {
  expect(generated(basename(model, '.pt2')).loadSync(modelPath(model)).methods).not.toEqual([]);
});

test('a changed signature, a changed key or a removed method fails the load, and says what changed', async () => {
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

test('a contract of version 1 is checked, and a later version is refused', async () => {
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

test('a file that the command did not write is never overwritten', async () => {
  writeFileSync(join(project, 'notes.txt'), 'mine');
  expect((await types('values/recurrent', '--out', 'notes.txt')).code).toBe(1);
  expect(readFileSync(join(project, 'notes.txt'), 'utf8')).toBe('mine');
});
