import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadSync } from '../../dist/index.js';
import { formatPath, PathMatcher, parsePath } from '../../dist/values/schema/paths.js';
import { expectClose, modelPath, readAnswers } from '../helpers/index.js';
import { attempt, check, runs, settle } from './support.js';

test('any steps survive being written as a path and read back', () => {
  const key = fc.oneof(
    fc.string(),
    fc.string({ unit: 'binary' }),
    fc.constantFrom('*', '0', '__proto__', '\\', '\ud800'),
  );
  check(
    fc.property(fc.array(fc.oneof(key, fc.integer(), fc.constant(null)), { maxLength: 5 }), (steps) => {
      assert.deepEqual(parsePath(formatPath(['x', ...steps])), ['x', ...steps]);
    }),
  );
});

test('any text is refused, or is a path that means the same when written again', () => {
  const piece = fc.constantFrom(...'x.[]"\'\\*-0 é\n', 'result', '[0]', '.y', '["a"]', "['b']", '1.50', '9'.repeat(30));
  check(
    fc.property(fc.array(piece, { maxLength: 6 }), (pieces) => {
      const { value: steps, error } = attempt(() => parsePath(`x${pieces.join('')}`));
      if (error) assert.equal(error.code, 'ERR_TORCH_ARGUMENT');
      else assert.deepEqual(parsePath(formatPath(steps)), steps);
    }),
  );
});

test('a matcher finds the patterns that a plain comparison does', () => {
  const step = fc.constantFrom('a', 'b', 0, '0', '__proto__');
  const patterns = fc.array(fc.array(fc.option(step, { freq: 3 }), { maxLength: 3 }), { maxLength: 6 });
  check(
    fc.property(patterns, fc.array(step, { maxLength: 3 }), (all, walk) => {
      const matcher = new PathMatcher(all.map((steps) => ({ steps, value: steps })));
      const matches = (steps) =>
        steps.length === walk.length && steps.every((each, at) => each === null || `${each}` === `${walk[at]}`);
      assert.deepEqual(walk.reduce((at, each) => at?.step(each), matcher)?.values ?? [], all.filter(matches));
    }),
  );
});

test("any rules give PyTorch's answer to each request, or are refused", async () => {
  const emitWarning = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => emitWarning.mockRestore());
  const model = loadSync(modelPath('batching/signatures'));
  const answers = readAnswers('batching/signatures');
  const PATHS = {
    forward: ['x', 'result', '*', 'x[0]'],
    nested: ['features', 'features.a', 'features.*', 'pair.left', 'result.sums[1]', 'features.c'],
    bags: ['ids', 'offsets', 'result'],
    tokens: ['text.*', 'text.ids', 'text.mask', 'result.tokens', 'result.*'],
    step: ['x', 'hidden[*]', 'result[1][*]', 'result[0]'],
    lookup: ['ids', 'table', 'result'],
  };
  const axis = fc.integer({ min: -3, max: 3 });
  const ruled = Object.entries(PATHS).map(([name, paths]) => {
    const path = fc.constantFrom(...paths);
    const pad = fc.constantFrom(0, 1, -1, 0.5, NaN, true, 2n ** 63n);
    const rule = fc.oneof(
      fc.constant('shared'),
      fc.record({ axis }),
      fc.record({ offsetsOf: path }),
      fc.record({ trimTo: path, padAxis: axis }, { requiredKeys: ['trimTo'] }),
      fc.record({ pad, axis, padAxis: axis, padSide: fc.constant('left') }, { requiredKeys: ['pad'] }),
    );
    return fc.tuple(fc.constant(name), fc.dictionary(path, rule, { maxKeys: 2 }));
  });
  let answered = 0;
  await check(
    fc.asyncProperty(fc.oneof(...ruled), async ([name, rules]) => {
      const requests = answers[name].map(({ args }) => args);
      const { value, error } = await settle(model.method(name).batch(requests, { rules }));
      if (error) return assert.equal(error.code, 'ERR_TORCH_ARGUMENT', error.message);
      expectClose(
        value,
        answers[name].map(({ result }) => result),
      );
      answered++;
    }),
    // A case runs the model a dozen times.
    Math.max(100, runs / 20),
  );
  expect(answered).toBeGreaterThan(20);
});
