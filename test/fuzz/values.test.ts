import assert from 'node:assert/strict';
import { types } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configure, flatten, imageTensor, loadSync, tensor, unflatten } from '../../dist/index.js';
import { formatPath } from '../../dist/values/schema/paths.js';
import { modelPath } from '../helpers/index.js';
import { attempt, check, cook, POISONS, recipe, settle } from './support.js';

const [containers, scalars, tensors] = ['containers', 'scalars', 'tensors'].map((name) =>
  loadSync(modelPath(`values/${name}`)),
);
const echo = containers.method('any_echo');

const key = fc.oneof(fc.string({ unit: 'grapheme', maxLength: 3 }), fc.constantFrom('__proto__', 'constructor', '7'));
const leaf = fc.oneof(
  fc.maxSafeInteger(),
  fc.double().filter((number) => !Object.is(number, -0)),
  fc.bigInt(2n ** 53n, 2n ** 63n - 1n),
  fc.boolean(),
  fc.constant(null),
  fc.string({ unit: 'binary', maxLength: 40, size: 'max' }),
  fc.float32Array({ maxLength: 4 }).map((data) => tensor(data)),
  fc.bigInt64Array({ maxLength: 4 }).map((data) => tensor(data)),
);

/** Values that a parameter of type Any returns unchanged. */
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 4 },
    leaf,
    fc.array(tie('tree'), { maxLength: 3 }),
    fc.array(fc.tuple(key, tie('tree')), { maxLength: 3 }).map(Object.fromEntries),
    fc.array(fc.tuple(fc.integer(), tie('tree')), { minLength: 1, maxLength: 3 }).map((pairs) => new Map(pairs)),
  ),
}));

test('any tree of values comes back from a model, and from flatten and JSON, as it was', () => {
  check(
    fc.property(tree, (value) => {
      assert.deepEqual(echo.callSync(value), value);
      const { leaves, structure } = flatten(value);
      assert.deepEqual(unflatten(JSON.parse(JSON.stringify(structure)), leaves), value);
    }),
  );
});

test('a bad value at any depth is refused, and the error names its place', () => {
  const steps = fc.array(fc.oneof(fc.nat(3), key), { maxLength: 6 });
  const wrap = (inner, step) => (typeof step === 'number' ? [...Array(step).fill(1), inner] : { [step]: inner });
  check(
    fc.property(steps, fc.constantFrom(...Object.keys(POISONS)), (place, poison) => {
      const { error } = attempt(() => echo.callSync(place.reduceRight(wrap, POISONS[poison]())));
      assert.match(error?.code ?? 'accepted', /^ERR_TORCH_(ARGUMENT|DISPOSED)$/);
      assert.ok(error.path?.startsWith(formatPath(['x', ...place])), error.message);
    }),
  );
});

test('every kind of parameter answers or refuses whatever it is given', () => {
  const methods = [
    ...[containers, scalars].flatMap((model) => model.methods.map((name) => model.method(name))),
    ...['forward', 'nested', 'add_in_place'].map((name) => tensors.method(name)),
  ];
  const outcomes = new Set();
  check(
    fc.property(fc.nat(methods.length - 1), fc.tuple(recipe, recipe, recipe), (index, recipes) => {
      const method = methods[index];
      const args = recipes.slice(0, method.signature.parameters.length).map(cook);
      const { error } = attempt(() => method.callSync(...args));
      outcomes.add(error?.code ?? 'answered');
      assert.match(error?.code ?? 'none', /none|ARGUMENT|DISPOSED|EXECUTION/);
    }),
  );
  expect([...outcomes]).toEqual(expect.arrayContaining(['answered', 'ERR_TORCH_ARGUMENT']));
  expect(echo.callSync([1, 'still works'])).toEqual([1, 'still works']);
});

const file = modelPath('values/tensors');
const x = [[1]];
const pixel = { width: 1, height: 1, channels: 1 };

/** Each function passes a value to one argument or option of the public API. */
const PLACES = {
  data: (value) => tensor(value),
  shape: (value) => tensor([1], value),
  dtype: (value) => tensor([1], [1], value),
  tree: (value) => flatten(value),
  structure: (value) => unflatten(value, []),
  node: (root) => unflatten({ version: 1, root }, []),
  leaves: (value) => unflatten(flatten(tensor(1)).structure, value),
  pixels: (value) => imageTensor(value, pixel),
  'image options': (value) => imageTensor(new Uint8Array(1), value),
  mean: (mean) => imageTensor(new Uint8Array(1), { ...pixel, mean }),
  configuration: (value) => configure(value),
  source: (value) => loadSync(value),
  'load options': (value) => loadSync(file, value).dispose(),
  warmup: (warmup) => loadSync(file, { warmup }).dispose(),
  'method name': (value) => tensors.method(value),
  declarations: (value) => tensors.method('forward', { tensors: value }),
  declaration: (value) => tensors.method('forward', { tensors: { x: value } }),
  attribute: (value) => tensors.attribute(value),
  request: (value) => tensors.run(value),
  'run options': (value) => tensors.run(x, value),
  signal: (signal) => tensors.run(x, { signal }),
  outputs: (outputs) => tensors.run(x, { outputs }),
  requests: (value) => tensors.batch(value, { verify: false }),
  rules: (rules) => tensors.batcher({ rules }),
  rule: (value) => tensors.batcher({ rules: { x: value } }),
  conversion: (value) => tensor(1).to(value),
};

async function tryPlace(place, value): Promise<void> {
  const outcome = attempt(() => PLACES[place](value)).value;
  if (types.isPromise(outcome)) await settle(outcome);
}

test.each(Object.keys(PLACES))('a bad value as the %s throws nothing but a TorchError', async (place) => {
  const escaped = [];
  for (const [name, make] of Object.entries(POISONS)) await tryPlace(place, make()).catch(() => escaped.push(name));
  expect(escaped).toEqual([]);
});

test('no tree of bad values, anywhere in the API, throws anything but a TorchError', () =>
  check(
    fc.asyncProperty(fc.constantFrom(...Object.keys(PLACES)), recipe, (place, each) => tryPlace(place, cook(each))),
  ));
