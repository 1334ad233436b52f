import { describe, expect, test } from 'vitest';
import { load, loadSync, tensor } from '../../dist/index.js';
import { exact, expectClose, expectError, modelPath, readAnswers, runNode } from '../helpers/index.js';

const code = 'ERR_TORCH_ARGUMENT';

describe('training mode', () => {
  test.each(['training', 'frozen'])('is off in the model %s', async (name) => {
    const { args, result } = readAnswers(`modules/${name}`).eval;
    for (const optimize of [true, false]) {
      const model = await load(modelPath(`modules/${name}`), { optimize });
      for (let call = 0; call < 3; call++) expectClose(await model.forward(...args), result);
    }
  });

  test('gets a warning only where tracing baked it in', async () => {
    const stderrOf = async (name) => (await runNode(`await torch.load(modelPath('modules/${name}'))`)).stderr;
    expect(await stderrOf('traced_training')).toMatch(/Warning[\s\S]*training[\s\S]*eval\(\)/);
    expect(await stderrOf('training')).toBe('');
  });
});

test('optimize: false gives the same bits on every call', async () => {
  const model = await load(modelPath('modules/training'), { optimize: false });
  const { args } = readAnswers('modules/training').eval;
  const first = await model.forward(...args);
  for (let call = 0; call < 5; call++) expectClose(model.forwardSync(...args), first, exact);
});

describe.each([
  ['float16', 2 ** -9],
  ['bfloat16', 2 ** -6],
])('dtype: %s', (dtype, tolerance) => {
  test.each([true, false])('casts floats and leaves integers, with optimize: %s', async (optimize) => {
    const { args, result } = readAnswers('modules/lookup').float32;
    const model = await load(modelPath('modules/lookup'), { dtype, optimize });
    const [floats, ids, bytesPerElement] = await model.forward(...args);
    expect(bytesPerElement).toBe(2);
    expectClose([floats, ids], result.slice(0, 2), { atol: tolerance, rtol: tolerance });
  });
});

describe('a model that differentiates inside forward', () => {
  const { args, result } = readAnswers('modules/forces')['two atoms'];

  test('works with grad: true', async () => {
    const model = await load(modelPath('modules/forces'), { grad: true });
    for (let call = 0; call < 3; call++) expectClose(await model.forward(...args), result);
    expectClose(model.forwardSync(...args), result);
  });

  test('names the option without it', async () => {
    const model = await load(modelPath('modules/forces'));
    await expectError(model.forward(...args), { code: 'ERR_TORCH_EXECUTION', message: ['grad: true'] });
  });
});

test('concurrent calls each get their own answer', async () => {
  const model = await load(modelPath('modules/busy'), { concurrency: 3 });
  const numbers = [...Array(60).keys()];
  const results = await Promise.all(numbers.map((n) => model.forward([n], n % 7)));
  expect(results.map((result) => result.item())).toEqual(numbers);
});

describe('warmup', () => {
  test('takes requests, or true for a traced file', async () => {
    const { args, result } = readAnswers('values/ranker')['a batch of 2'];
    const scripted = await load(modelPath('values/ranker'), { warmup: [args, { features: args[0] }] });
    const traced = loadSync(modelPath('values/ranker_traced'), { warmup: true });
    for (const model of [scripted, traced]) expectClose(await model.forward(...args), result);
  });

  test('really runs the model', async () => {
    await expectError(load(modelPath('modules/failing'), { warmup: [[tensor([-1])]] }), {
      code: 'ERR_TORCH_EXECUTION',
    });
  });

  test('true needs an example', async () => {
    await expectError(load(modelPath('values/ranker'), { warmup: true }), { code, message: ['warmup'] });
  });
});

test.each([
  [{ optimise: false }, 'optimise'],
  [{ optimize: 'no' }, 'optimize'],
  [{ dtype: 'int8' }, 'dtype'],
  [{ grad: 1 }, 'grad'],
  [{ concurrency: 0 }, 'concurrency'],
  [{ concurrency: 1.5 }, 'concurrency'],
  [{ concurrency: 1e9 }, 'concurrency'],
  [{ opLibraries: 'ops.so' }, 'opLibraries'],
  [{ tensors: [] }, 'tensors'],
  [{ warmup: 3 }, 'warmup'],
  [{ device: 0 }, 'device'],
  ['cpu', 'options'],
])('load refuses the options %j', async (options, name) => {
  await expectError(load(modelPath('values/ranker'), options), { code, message: [name] });
});

test.each([[undefined], [3], [{}], [new URL('data:,model')]])('load refuses the source %o', async (source) => {
  await expectError(load(source), { code });
});
