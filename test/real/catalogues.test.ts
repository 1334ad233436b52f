import { describe, expect, test } from 'vitest';
import { configure } from '../../dist/index.js';
import { exact, expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

// The order of a sum can depend on the thread count, so both sides use one.
configure({ threads: 1 });

describe.each([
  ['module_db', 700],
  ['architectures', 40],
])('%s', (catalogue, least) => {
  const answers = Object.entries(pythonAnswers(catalogue));
  const open = (name, options) => loadReal(`${catalogue}/${name}.pt`, { device: 'cpu', ...options });

  test('has its models', () => expect(answers.length).toBeGreaterThanOrEqual(least));

  test.each(answers)(
    "%s gives Python's answer, and its very bits with optimize: false",
    async (name, { args, result }) => {
      expectClose(await (await open(name, { optimize: false })).forward(...args), result, exact);
      const model = await open(name, {});
      for (let call = 0; call < 2; call++)
        expectClose(await model.forward(...args), result, { atol: 1e-4, rtol: 1e-4 });
      expect(
        model
          .method('forward')
          .passes()
          .filter(({ failure }) => failure),
      ).toEqual([]);
      expect(model.stateful).toBe(false);
    },
  );
});

/** The length of the difference, as a share of the expected tensor's. */
function relativeError(actual, expected) {
  const length = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));
  return (
    length(Array.from(expected.data, (value, index) => actual.data[index] - value)) / length(Array.from(expected.data))
  );
}

describe.each(['bfloat16', 'float16'])('in %s', (dtype) => {
  const answers = Object.entries(pythonAnswers('architectures'));
  test.each(answers)(
    '%s is about as close to float32 as the eager model is',
    async (name, { args, result, errors }) => {
      const model = await loadReal(`architectures/${name}.pt`, { device: 'cpu', dtype });
      expect(relativeError(await model.forward(...args), result)).toBeLessThan(1.5 * errors[dtype]);
    },
  );
});
