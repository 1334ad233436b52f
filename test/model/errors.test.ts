import { getEventListeners } from 'node:events';
import { describe, expect, test } from 'vitest';
import { load, loadSync } from '../../dist/index.js';
import { expectError, modelPath } from '../helpers/index.js';

const code = 'ERR_TORCH_EXECUTION';
const model = loadSync(modelPath('modules/failing'));

describe('a model that throws', () => {
  test.each([
    ['an assertion', 'forward', [[-1]], 'x must not be negative'],
    ['a raise', 'throw', ['é😀 %s\nsecond line'], 'é😀 %s\nsecond line'],
    ['a raise of bytes that are not UTF-8', 'throw', [Buffer.from([0x6f, 0x6b, 0xff])], 'ok'],
    ['words that look like another failure', 'throw', ['CUDA error: out of memory'], 'out of memory'],
    ['shapes that do not fit', 'multiply', [[[1, 2]], [[1, 2]]], '1x2'],
    ['an index out of range', 'pick', [[1], 5, { a: 1 }, 'a'], 'out of range'],
    ['a missing key', 'pick', [[1], 0, { a: 1 }, 'absent'], 'absent'],
    ['a division by zero', 'pick', [[1], 0, { a: 0 }, 'a'], /zero|by 0/i],
  ])('on %s fails that call alone', async (_title, name, args, words) => {
    const method = model.method(name);
    for (const action of [method.call(...args), () => method.callSync(...args)]) {
      const error = await expectError(action, { code, message: [words] });
      expect(error.scriptTrace).toContain(name);
      expect(error.message).not.toMatch(/Traceback|frame #/);
    }
    expect((await model.forward([4])).item()).toBe(2);
  });

  test('leaves the calls around it alone', async () => {
    const settled = await Promise.allSettled([4, -1, 9].map((n) => model.forward([n])));
    expect(settled.map(({ value, reason }) => value?.item() ?? reason.code)).toEqual([2, code, 3]);
  });
});

test('an allocation that cannot be met is out of memory', async () => {
  await expectError(model.method('allocate').call(2n ** 60n), { code: 'ERR_TORCH_OUT_OF_MEMORY' });
  expect((await model.forward([4])).item()).toBe(2);
});

test.each([
  ['the model', () => model.forward([-1])],
  ['an argument', () => model.forward('one')],
  ['a file', () => load(modelPath('files/unknown_operator'))],
])("an error from %s has the caller's stack", async (_title, action) => {
  async function handleRequest() {
    await action();
  }
  const error = await handleRequest().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(Error);
  expect(error.name).toBe('TorchError');
  expect(error.stack).toContain('handleRequest');
  expect(error.stack).toContain(error.message);
});

test('a message stays short however large the value', async () => {
  for (const value of ['x'.repeat(1e6), { ['k'.repeat(1e6)]: 1 }, Array(1e5).fill('x')]) {
    const { message } = await expectError(model.forward(value), { code: 'ERR_TORCH_ARGUMENT' });
    expect(message.length).toBeLessThan(600);
  }
});

test.each([[{ signal: 'now' }], [{ output: [] }], [{ keepOnDevice: 'yes' }], [7]])(
  'run refuses the options %j',
  (options) => expectError(model.run([[1]], options), { code: 'ERR_TORCH_ARGUMENT' }),
);

describe('an aborted call', () => {
  const busy = loadSync(modelPath('modules/busy'));
  const reason = new Error('the client left');

  test("rejects with the signal's reason", async () => {
    await expect(busy.run([[1], 1], { signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
  });

  test('rejects without waiting for the call ahead of it, and never runs', async () => {
    const controller = new AbortController();
    const events = [];
    const ahead = busy.forward([1], 2000).then(() => events.push('ahead'));
    const aborted = busy.run([[1], 2 ** 50], { signal: controller.signal }).catch((error) => events.push(error));
    controller.abort(reason);
    await Promise.all([ahead, aborted]);
    expect(events).toEqual([reason, 'ahead']);
    expect((await busy.forward([3], 1)).item()).toBe(3);
  });

  test('may already be running', async () => {
    const controller = new AbortController();
    const running = busy.run([[1], 2000], { signal: controller.signal });
    setImmediate(() => controller.abort(reason));
    await expect(running).rejects.toBe(reason);
    expect((await busy.forward([3], 1)).item()).toBe(3);
  });

  test('leaves no listener on a signal that is shared', async () => {
    const { signal } = new AbortController();
    await Promise.allSettled([4, -1].map((n) => model.run([[n]], { signal })));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});
