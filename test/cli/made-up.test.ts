import { expect, test } from 'vitest';
import { madeUpRequest } from '../../dist/cli/made-up.js';
import { loadSync } from '../../dist/index.js';
import { expectError, modelPath } from '../helpers/index.js';

const ints = (...shape: number[]) => ({ dtype: 'int64', shape });
const methodOf = (file, name = 'forward', tensors = {}) => loadSync(modelPath(file)).method(name, { tensors });

test('made-up offsets divide their values evenly', () => {
  const tensors = { 'columns.history__values': ints(7), 'columns.history__offsets': ints(4) };
  const [columns] = madeUpRequest(methodOf('serve/ranker', 'forward', tensors));
  expect(columns.history__offsets.toArray()).toEqual([0n, 2n, 4n, 7n]);
});

test('a made-up mask keeps every token', () => {
  const mask = madeUpRequest(methodOf('exported/2.13/cached.pt2')).at(-1);
  expect(new Set(mask.toArray().flat())).toEqual(new Set([true]));
});

test('offsets without matching values need an input file', () =>
  expectError(() => madeUpRequest(methodOf('batching/signatures', 'bags', { ids: ints(7), offsets: ints(4) })), {
    code: 'ERR_TORCH_ARGUMENT',
    message: ['what to pass for offsets', 'input file'],
  }));
