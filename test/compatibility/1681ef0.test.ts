import { cpSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { flatten, runtime, tensor, unflatten } from '../../dist/index.js';
import { loadTypedSync } from '../../dist/typed/index.js';
import { expectClose, modelPath, readAnswers, root } from '../helpers/index.js';
import { compileProject, createProject } from '../helpers/typescript-project.js';
import { bareMachine } from '../install/machine.js';

const released = (name: string) => join(__dirname, 'released', '1681ef0', name);
const readJson = (name: string) => JSON.parse(readFileSync(released(name), 'utf8'));

test('a structure of version 1 unflattens to its tree, and the tree still flattens to that structure', () => {
  const leaves = [tensor([1, 2]), tensor([3n])];
  const tree = {
    list: [leaves[0], null, undefined, true, 'text', 1.5],
    odd: [Number.NaN, -0, 2n ** 63n, Buffer.of(255)],
    map: new Map([[1, { inner: leaves[1] }]]),
  };
  expect(unflatten(readJson('structure.json'), leaves)).toEqual(tree);
  expect(flatten(tree).structure).toEqual(readJson('structure.json'));
});

test('a generated module compiles and runs', async () => {
  const project = createProject();
  onTestFinished(() => rmSync(project, { recursive: true }));
  cpSync(released('ranker.ts.txt'), join(project, 'ranker.ts'));
  expect(await compileProject(project)).toMatchObject({ code: 0, stdout: '' });
  const model = await createRequire(__filename)(join(project, 'ranker.js')).load(modelPath('values/ranker_traced'));
  const [{ args, result }] = Object.values(readAnswers('values/ranker_traced'));
  expectClose(await model.forward(...args), result);
});

test.each(Object.entries(readJson('contracts.json')))(
  'the contract of version 1 for %s still holds',
  (name, contract) => {
    expect(loadTypedSync(contract, modelPath(name)).methods).toEqual(
      expect.arrayContaining(Object.keys(contract.methods)),
    );
  },
);

test('a cache of layout v1 is found', async () => {
  const machine = bareMachine();
  cpSync(released('cache-v1'), machine.cache, { recursive: true });
  const libtorch = join(machine.cache, 'libtorch', '2.13.0+cpu', 'torch');
  symlinkSync(runtime().path, libtorch);
  const program = 'console.log(require(process.argv[1]).runtime().path)';
  const { stdout } = await machine.node(['-e', program, join(root, 'dist', 'index.js')]).ended;
  expect(stdout).toBe(`${libtorch}\n`);
});
