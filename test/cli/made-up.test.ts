import { expect, test } from 'vitest';
import { madeUpRequest } from '../../dist/cli/made-up.js';
import { loadSync } from '../../dist/index.js';
import { expectError, modelPath } from '../support/index.js';

const ints = (...shape: number[]) => ({ dtype: 'int64', shape });
const methodOf = (name, tensors) => loadSync(modelPath('batching/signatures')).method(name, { tensors });

test('made-up offsets divide their values evenly', () => {
  const tensors = { 'features.tags__values': ints(7), 'features.tags__offsets': ints(4) };
  expect(madeUpRequest(methodOf('ragged', tensors))[0].tags__offsets.toArray()).toEqual([0n, 2n, 4n, 7n]);
});

test('a made-up mask keeps every token', () => {
  const [text] = madeUpRequest(methodOf('tokens', { 'text.ids': ints(1, 2), 'text.mask': ints(1, 2) }));
  expect([text.ids.toArray(), text.mask.toArray()]).toEqual([[[0n, 0n]], [[1n, 1n]]]);
});

test('offsets into who knows what are asked for', () =>
  expectError(() => madeUpRequest(methodOf('bags', { ids: ints(7), offsets: ints(4) })), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['what to pass for offsets', 'input file'],
  }));
