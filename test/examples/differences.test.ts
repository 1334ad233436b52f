import { expect, test } from 'vitest';
import { Differences } from '../../dist/examples/differences.js';
import { toleranceFor } from '../../dist/examples/precision.js';
import { storedExamples } from '../../dist/examples/stored.js';
import { tensor } from '../../dist/index.js';
import { expectError } from '../helpers/index.js';

function passes(actual, expected, precision): boolean {
  const differences = new Differences();
  differences.add(actual, expected, ['result'], 'example 1');
  return differences.findings(toleranceFor(precision)).every(({ passed }) => passed);
}

const floats = (...values) => tensor(Float32Array.from(values));
const ids = (...values) => tensor(BigInt64Array.from(values));

test.each([
  ['rounding', floats(10, 1.0001), floats(10, 1), true, true],
  ['one percent', floats(10, 1.1), floats(10, 1), false, true],
  ['a large error', floats(10, 5), floats(10, 1), false, false],
  ['anything for zeros', floats(1e-3), floats(0), false, false],
  ['NaN for a number', floats(NaN), floats(1), false, false],
  ['a number for NaN', floats(1), floats(NaN), false, false],
  ['an error beside infinity', floats(Infinity, 2), floats(Infinity, 1), false, false],
  ['another id', ids(1n), ids(2n), false, true],
  ['floats for ids', floats(1), ids(1n), false, false],
  ['a missing key', {}, { a: floats(1) }, false, false],
  ['a further key', { a: 1, b: 2 }, { a: 1 }, false, false],
  ['a number for a tensor', 1, floats(1), false, false],
  ['a list for a tensor', [1], floats(1), false, false],
  ['another complex number', { re: 1, im: 2.5 }, { re: 1, im: 3.5 }, false, false],
])('%s', (_, actual, expected, inFloat32, inInt8) => {
  expect([passes(actual, expected, 'float32'), passes(actual, expected, 'int8')]).toEqual([inFloat32, inInt8]);
});

test.each([
  ['{"version": 2}', 'version 2'],
  ['{"version": 1}', 'no list of calls'],
  ['{"vers', 'cannot be read'],
])('the stored examples %s are refused', async (text, words) => {
  const model = { extraFiles: { 'libtorch-node-examples.json': Buffer.from(text) } };
  await expectError(() => storedExamples(model), { code: 'ERR_TORCH_MODEL_FILE', message: [words] });
});
