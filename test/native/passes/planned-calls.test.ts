// The fuzzers compare planned calls with plain ones. These tests are of when a call is planned.
import { expect, test } from 'vitest';
import { loadSync, ops, releaseCachedMemory, tensor } from '../../../dist/index.js';
import { exact, expectClose, expectError } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

const TABLE = { w: { shape: [3, 2], data: Float32Array.of(1, 2, 3, 4, 5, 6) } };
const open = (body, attributes = {}, options = {}) =>
  loadSync(scriptFile(body, attributes), { device: 'cpu', ...options });
const recordingsOf = (model) =>
  model
    .method('forward')
    .passes()
    .find(({ name }) => name === 'planned-calls').changes;
const repeat = (count, action) => Array.from({ length: count }, (_, turn) => action(turn));

test('the third call of a shape is recorded, and earlier results keep their values', () => {
  const model = open(['return [torch.mul(x, 2)]']);
  const results = repeat(6, (turn) => [model.forwardSync([turn, 1])[0], recordingsOf(model)]);
  expect(results.map(([result, count]) => [result.toArray()[0], count])).toEqual(
    repeat(6, (turn) => [2 * turn, Number(turn >= 2)]),
  );
  releaseCachedMemory();
  expect(model.forwardSync([7, 8])[0].toArray()).toEqual([14, 16]);
});

test('a bad id gets the usual error, and the recording serves the next call', async () => {
  const model = open(['return [torch.embedding(self.w, x)]'], TABLE);
  repeat(4, () => model.forwardSync([0n]));
  const error = await expectError(model.forward([3n]), { code: 'ERR_TORCH_EXECUTION', message: ['out of range'] });
  expect(error.scriptTrace).toContain('torch.embedding');
  expect([model.forwardSync([2n])[0].toArray(), recordingsOf(model)]).toEqual([[[5, 6]], 1]);
});

test('a branch on the data is planned until it goes the other way', () => {
  const model = open(['return [torch.neg(x) if bool(torch.lt(torch.sum(x), 0)) else torch.add(x, 1)]']);
  repeat(4, () => model.forwardSync([1]));
  expect(recordingsOf(model)).toBe(1);
  expect([model.forwardSync([-3])[0].item(), recordingsOf(model)]).toEqual([3, 0]);
});

test.each([
  ['has state', 'self.calls = torch.add(self.calls, 1)'],
  ['draws random numbers', 'x = torch.add(x, torch.rand([1]))'],
  ['writes its argument', '_0 = torch.add_(x, 1)'],
])('a method that %s is not planned', (_, line) => {
  const model = open([line, 'return [torch.add(x, self.calls)]'], { calls: 0 });
  repeat(5, () => model.forwardSync([1]));
  expect(recordingsOf(model)).toBe(0);
});

test('a call that outgrows the arena runs in the interpreter', () => {
  const model = open([`return [torch.sum(torch.repeat(x, [${2 ** 25}]))]`]);
  expect([repeat(4, () => model.forwardSync([1])[0].item()), recordingsOf(model)]).toEqual([Array(4).fill(2 ** 25), 0]);
});

test('the recordings of a method are limited in number', () => {
  const model = open(['return [torch.mul(x, 2)]']);
  repeat(100, (size) => repeat(3, () => model.forwardSync(ops.ones([size + 1]))));
  expect(recordingsOf(model)).toBe(64);
});

test('calls of two models that run at once each get their own answers', async () => {
  const body = (factor) => [
    `y = torch.mul(torch.repeat(x, [50000]), ${factor})`,
    'return [torch.slice(torch.flip(y, [0]), 0, 0, 1)]',
  ];
  const models = [2, 3].map((factor) => open(body(factor), {}, { concurrency: 2 }));
  const results = await Promise.all(repeat(400, (turn) => models[turn % 2].forward([turn])));
  expectClose(
    results,
    repeat(400, (turn) => [tensor([turn * (2 + (turn % 2))])]),
    exact,
  );
  expect(models.map(recordingsOf)).not.toContain(0);
});
