import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { Batcher, load, Method, Model, ScriptObject, Tensor, tensor } from '../../../dist/index.js';
import { expectError, modelPath, runNode } from '../../helpers/index.js';

const busy = modelPath('modules/busy');
const disposed = { code: 'ERR_TORCH_DISPOSED' };
const refused = { code: 'ERR_TORCH_ARGUMENT' };

/** Every way to run the model, as source, so that a child process can use it too. Each answers with `[x]`. */
const ROUTES = {
  'model.forward': 'model.forward(x, 20)',
  'model.run': 'model.run([x, 20], { signal: new AbortController().signal })',
  'model.batch': 'model.batch([[x, 20], [[2], 20], [[3], 20]]).then(([first]) => first)',
  'method.call': 'method.call(x, 20)',
  'method.run': 'method.run({ x, rounds: 20 })',
  'method.batch': 'method.batch([[[2], 20], [x, 20]]).then(([, last]) => last)',
  'batcher.call': 'batcher.call(x, 20)',
  'batcher.run': 'batcher.run([x, 20])',
};

async function open() {
  const model = await load(busy);
  return { model, method: model.method('forward'), batcher: model.batcher({ maxDelayMs: 2 }) };
}

describe.each(Object.entries(ROUTES))('%s', (_name, source) => {
  const start = new Function('{ model, method, batcher }', 'x', `return ${source}`);

  test('rejects once the model is disposed', async () => {
    const parts = await open();
    await parts.model.dispose();
    await expectError(start(parts, [7]), disposed);
  });

  test('answers when the model, the batcher and the input are disposed of during the call', async () => {
    const parts = await open();
    const x = tensor([7]);
    const pending = start(parts, x);
    x.dispose();
    await Promise.all([parts.model.dispose(), parts.batcher.close(), parts.model.dispose()]);
    expect((await pending).toArray()).toEqual([7]);
  });

  test('rejects when reading its argument disposes of the model', async () => {
    const parts = await open();
    const x = Object.defineProperty([], 0, { get: () => parts.model.dispose() && 7 });
    await expectError(start(parts, x), disposed);
  });
});

test('every route answers when all that it came from is collected during the call', async () => {
  const starts = Object.values(ROUTES).map((source) => `({ model, method, batcher }, x) => ${source}`);
  const run = await runNode(
    `const open = (model) => ({ model, method: model.method('forward'), batcher: model.batcher({ maxDelayMs: 20 }) });
    const pending = [${starts}].map((start) => start(open(torch.loadSync(modelPath('modules/busy'))), torch.tensor([7])));
    gc();
    const timer = setInterval(gc, 5);
    console.log((await Promise.all(pending.splice(0))).map((result) => result.item()).join(''));
    for (let i = 0; i < 400 && torch.memory().models > 0; i++) await timers.promises.setTimeout(5);
    clearInterval(timer);
    console.log(torch.memory().models);`,
    { nodeArgs: ['--expose-gc'] },
  );
  expect(run).toEqual({ code: 0, signal: null, stdout: `${'7'.repeat(starts.length)}\n0\n`, stderr: '' });
});

test('a disposed model refuses all else that needs it, and still describes itself', async () => {
  const { model, method, batcher } = await open();
  await model.dispose();
  for (const action of [
    () => model.forwardSync([1], 1),
    () => model.method('forward'),
    () => model.attribute('training'),
    () => model.batcher(),
    model.explainBatching([[[1], 1]]),
    () => method.callSync([1], 1),
    () => method.batcher(),
    method.explainBatching([[[1], 1]]),
  ]) {
    await expectError(action, disposed);
  }
  expect([model.methods, model.stateful, model.signature.name]).toEqual([['forward'], false, 'forward']);
  expect([method.tensors, method.exampleRequest(), batcher.stats().requests]).toEqual([{}, undefined, 0]);
  expect(inspect(model)).toContain('disposed');
  await batcher.close();
});

test('a closed batcher refuses calls, and leaves its model open', async () => {
  const { model, batcher } = await open();
  await Promise.all([batcher.close(), batcher[Symbol.asyncDispose]()]);
  await expectError(batcher.call([1], 1), disposed);
  await expectError(batcher.run([[1], 1]), disposed);
  expect(model.forwardSync([7], 1).item()).toBe(7);
});

test('a large result may be disposed of while it is being converted or passed in again', async () => {
  const { model } = await open();
  const result = await model.forward(new Float32Array(2 ** 18).fill(7), 1);
  const pending = [result.to({ dtype: 'int32' }), model.forward(result, 20)];
  result.dispose();
  for (const each of await Promise.all(pending)) expect(each.data.at(-1)).toBe(7);
  for (const use of ['toArray', 'item', 'toJSON']) await expectError(() => result[use](), disposed);
  await expectError(result.to({}), disposed);
  await expectError(() => result.data, disposed);
});

test("another model's object is refused by every route, and works by itself after both models are gone", async () => {
  const [model, other] = await Promise.all([1, 2].map(() => load(modelPath('values/objects'))));
  const tally = await other.forward('a', [1]);
  const total = model.method('total');
  for (const action of [
    total.call(tally),
    () => total.callSync(tally),
    total.run({ tally }),
    total.batch([[tally]]),
    total.batcher().call(tally),
  ]) {
    await expectError(action, { ...refused, path: 'tally', message: ['another model'] });
  }
  await Promise.all([model.dispose(), other.dispose()]);
  const { add } = tally;
  expect([add([2], 3), tally.total.item()]).toEqual([3, 7]);
});

describe.each([Model, Method, Batcher, Tensor].map((each) => [each.name, each]))('%s', (_name, Class) => {
  const members = Reflect.ownKeys(Class.prototype).filter((key) => key !== 'constructor' && key !== inspect.custom);
  const strangers = [undefined, 7, {}, Object.create(Class.prototype), Class === Tensor ? new Map() : tensor(1)];

  test.each(members)('%s refuses a foreign this', async (key) => {
    const { value, get } = Object.getOwnPropertyDescriptor(Class.prototype, key);
    for (const stranger of strangers) await expectError(() => (value ?? get).call(stranger, [[1], 1]), refused);
  });

  test('prints an object that only borrows its prototype', () => {
    expect(inspect(Object.create(Class.prototype))).toContain(Class.name);
  });
});

test.each([Model, Method, Batcher, Tensor, ScriptObject].map((each) => [each.name, each]))(
  'new %s() is refused',
  (_name, Class) => expectError(() => new Class(), refused),
);
