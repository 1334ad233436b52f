import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { loadSync, Method, Model, tensor } from '../../dist/index.js';
import { expectClose, expectError, modelPath, readAnswers } from '../helpers/index.js';

const code = 'ERR_TORCH_ARGUMENT';
const answers = readAnswers('modules/classifier');
const classifier = loadSync(modelPath('modules/classifier'));
const scalars = loadSync(modelPath('values/scalars'));

describe.each([true, false])('with optimize: %s', (optimize) => {
  const model = loadSync(modelPath('modules/classifier'), { optimize });

  test.each(Object.values(answers))("$method gives PyTorch's answer", async ({ method, args, result }) => {
    expectClose(await model.method(method).call(...args), result);
  });

  test('attributes are reachable', () => {
    expect(model.attribute('labels')).toEqual(['cat', 'dog']);
    expect(model.attribute('vocabulary')).toEqual({ a: 1, b: 2 });
    expect(model.attribute('threshold')).toBeNull();
    expect(model.attribute('encoder.width')).toBe(4);
    expect(model.attribute('training')).toBe(false);
    expect(model.attribute('encoder.layers.0.weight').shape).toEqual([4, 3]);
    expectClose(model.attribute('head.weight'), answers.weight.result);
  });

  test("writing to a result or an attribute's value leaves the weights alone", async () => {
    (await model.method('weight').call()).data.fill(0);
    model.attribute('head.weight').data.fill(0);
    expectClose(await model.forward(...answers.forward.args), answers.forward.result);
  });
});

test('a model has its classes, device, methods and extra files', () => {
  expect(classifier).toBeInstanceOf(Model);
  expect(classifier.method('weight')).toBeInstanceOf(Method);
  expect(classifier.device).toMatch(/^(cpu|cuda:\d+)$/);
  expect(classifier.methods).toEqual(expect.arrayContaining(['forward', 'weight']));
  expect({ ...classifier.extraFiles }).toEqual({
    'config.json': Buffer.from('{"name": "é"}'),
    blob: Buffer.from([0, 255, 1]),
    empty: Buffer.alloc(0),
  });
});

test('an unknown method or attribute is named, with what there is', async () => {
  await expectError(() => classifier.method('wieght'), { code, message: ['wieght', 'weight'] });
  await expectError(() => classifier.method('decoder.forward'), { code, message: ['decoder'] });
  await expectError(() => classifier.method('labels.forward'), { code, message: ['labels'] });
  await expectError(() => classifier.method(7), { code });
  await expectError(() => classifier.attribute('encoder.depth'), { code, message: ['depth'] });
  await expectError(() => classifier.attribute(undefined), { code });
});

test('a model without forward loads, and forward lists its methods', async () => {
  expect(scalars.methods).toContain('add_int');
  expect(scalars.methods).not.toContain('forward');
  expect(inspect(scalars)).toMatch(/Model/);
  for (const pending of [scalars.forward(1), scalars.run([1]), scalars.batch([[1]])]) {
    await expectError(pending, { code, message: ['forward', 'add_int'] });
  }
});

describe('a signature', () => {
  test('lists parameters, their kinds and their defaults', () => {
    const { name, parameters, returns } = scalars.method('defaults').signature;
    expect(name).toBe('defaults');
    expect(parameters.map((parameter) => parameter.name)).toEqual(['x', 'm', 'k']);
    expect(parameters.map((parameter) => parameter.default)).toEqual([undefined, null, 3]);
    expect(returns.kind).toBe(parameters[0].type.kind);
    expect(new Set(parameters.map(({ type }) => type.kind)).size).toBe(3);
  });

  test.each([
    ['values/scalars', 'defaults', '(x: Tensor, m: Optional[Tensor] = None, k: int = 3) -> Tensor'],
    ['values/detector', 'forward', '(inputs: Tuple[Dict[str, Tensor]]) -> List[Dict[str, Tensor]]'],
    ['values/recurrent', 'forward', 'hidden: Tuple[Tensor, Tensor]) -> Tuple[Tensor, Tuple[Tensor, Tensor]]'],
  ])('of %s is formatted as in Python', (file, name, text) => {
    const { signature } = loadSync(modelPath(file)).method(name);
    expect(String(signature)).toContain(text);
    expect(inspect(signature)).toContain(text);
  });

  test('is what a model prints', () => {
    expect(inspect(classifier)).toContain('x: Tensor');
    expect(inspect(classifier).length).toBeLessThan(500);
  });
});

describe('arguments', () => {
  const defaults = scalars.method('defaults');
  const ranker = loadSync(modelPath('values/ranker'));
  const [features] = readAnswers('values/ranker')['a batch of 1'].args;

  test('are counted, and named when missing or unknown', async () => {
    await expectError(defaults.call(), { code, message: [/\bx\b/] });
    await expectError(defaults.call([1], null, 1, 1), { code, message: ['3', '4'] });
    await expectError(defaults.run({ k: 1 }), { code, message: [/\bx\b/] });
    await expectError(defaults.run({ x: [1], kk: 1 }), { code, message: ['kk'] });
    for (const request of [undefined, null, 3, 'x', tensor([1])]) await expectError(defaults.run(request), { code });
  });

  test('given in the wrong form get the corrected call', async () => {
    await expectError(ranker.run(features), { code, message: [/run\((\[|\{ ?features)|forward\(\{/] });
    await expectError(ranker.forward([features]), { code, message: [/run\(\[|forward\((\{|features\))/] });
    await expectError(defaults.call({ x: [1], k: 2 }), { code, message: [/run\(\{/] });
  });

  test('that are strings in a Dict of tensors are refused by key', async () => {
    const request = { ...features, user: 'alice' };
    await expectError(ranker.forward(request), { code, path: 'features.user', message: ['Tensor', 'string'] });
  });

  test("beyond a tuple's fixed length point to batch", async () => {
    const image = { image: [[[1]]] };
    await expectError(loadSync(modelPath('values/detector')).forward([image, image]), {
      code,
      path: 'inputs',
      message: ['fixed', 'batch'],
    });
  });
});

describe('outputs', () => {
  const { args, result } = answers.forward;
  const [logits, named, list] = result;

  test('keeps the structure, with null for the rest', async () => {
    const outputs = ['result[0]', 'result[1]["odd key"]', 'result[2][1]'];
    expectClose(await classifier.run(args, { outputs }), [logits, { ...named, hidden: null }, [null, list[1]]]);
  });

  test('takes whole branches, and * for any step', async () => {
    expectClose(await classifier.run(args, { outputs: ['result'] }), result);
    const picked = await classifier.run(args, { outputs: ['result[1]', 'result[2][*]'] });
    expectClose(picked, [null, named, list]);
  });

  test.each([[['result[3]']], [['logits']], [['result[0].x']], ['result'], [[0]]])('refuses %j', async (outputs) => {
    await expectError(classifier.run(args, { outputs }), { code });
  });
});

test('batch gives each request its own answer', async () => {
  const cases = Object.values(readAnswers('values/ranker'));
  const results = await loadSync(modelPath('values/ranker')).batch(cases.map(({ args }) => args));
  expectClose(
    results,
    cases.map(({ result }) => result),
  );
});
