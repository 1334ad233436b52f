import { expect, test } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { modelPath } from '../helpers/index.js';
import { bareMachine } from '../install/machine.js';
import { cli } from './cli.js';

async function inspect(model: string, options = {}) {
  const { code, stdout } = await cli(['inspect', modelPath(model), '--json'], options);
  return { code, ...JSON.parse(stdout) };
}

test('reports a traced model, with the dtypes and shapes of its example', async () => {
  const report = await inspect('values/ranker_traced');
  // Embedding(10, 4), Linear(3, 4) and Linear(4, 2).
  expect(report).toMatchObject({ code: 0, format: 'torchscript', parameterCount: 40 + 16 + 10, extraFiles: {} });
  expect(report.operators).toEqual(expect.arrayContaining(['aten::embedding', 'aten::linear', 'aten::relu']));
  expect(report.methods).toMatchObject([
    {
      signature: 'forward(features: Dict[str, Tensor]) -> Dict[str, Tensor]',
      tensors: { 'features.user': { dtype: 'int64' }, 'features.dense': { dtype: 'float32' } },
      guesses: [],
    },
  ]);
  expect((await cli(['inspect', modelPath('values/ranker_traced')])).stdout).toMatch(
    /features.dense +float32 +\[\d, 3\]/,
  );
});

test.each(['values/ranker_traced', 'values/scalars', 'values/containers', 'cli/odd_keys', 'cli/reserved_words'])(
  'every example call of %s has arguments that the method accepts',
  async (name) => {
    const AsyncFunction = (async () => {}).constructor;
    const model = await load(modelPath(name));
    const { methods } = await inspect(name);
    expect(methods.map((method) => method.name)).toEqual(model.methods);
    for (const { example } of methods) {
      const failure = await AsyncFunction('model', 'tensor', example)(model, tensor).catch((error) => error);
      // Two methods index past the example's one-item list.
      if (failure) expect(failure.message, example).toMatch(/index out of range/);
    }
  },
);

test('says which parts of an example are guesses, and that a model has state', async () => {
  expect((await inspect('values/ranker')).methods[0].guesses).toContain('the keys of features');
  expect((await cli(['inspect', modelPath('state/stream')])).stdout).toMatch(/^State +calls change the model/m);
});

test('prints a partial report if an operator is missing', async () => {
  const report = await inspect('files/unknown_operator');
  expect(report).toMatchObject({ code: 1, methods: [{ name: 'forward', signature: 'forward(x: Tensor) -> Tensor' }] });
  expect(report.operators).toEqual(['acme::blend', 'aten::add', 'aten::linear', 'aten::ones', 'prim::device']);
  expect(report.problem).toMatch(/acme::blend.*--op-library/);
});

test('reads the same methods and extra files without LibTorch', async () => {
  for (const name of ['values/objects', 'modules/classifier']) {
    const [loaded, unloaded] = await Promise.all([inspect(name), inspect(name, { env: bareMachine().env })]);
    const names = ({ methods }) => methods.map((method) => method.name).sort();
    expect(unloaded.problem).toContain('LibTorch is not installed');
    expect(names(unloaded)).toEqual(names(loaded));
    expect(unloaded.extraFiles).toEqual(loaded.extraFiles);
  }
});

test('says what a file is if it is not a model', async () => {
  const { code, stdout, stderr } = await cli(['inspect', modelPath('files/checkpoint.bin')]);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(/^error: .*checkpoint/);
});
