// Compares each kernel with the unoptimised graph, at sizes that fill vectors, tiles and threads, in any layout.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkPrograms, programRuns } from './both-forms.js';
import { LAYERS } from './layers.js';
import { choices, permutation, programsOf, slice } from './programs.js';

const upTo = (max) => fc.integer({ min: 1, max });
const tokens = fc.tuple(upTo(2), upTo(3), fc.constantFrom(1, 2, 5, 13, 50), fc.constantFrom(1, 2, 7, 16, 34, 64, 130));
const images = fc.tuple(upTo(2), fc.constantFrom(3, 32, 41), upTo(30), upTo(30));
const unchanged = () => {};

test.each([
  ['siblings', tokens, ['sibling-layers', 'linear silu mul']],
  ['tanhGelu', tokens, ['linear gelu']],
  ['norm', tokens, ['layer_norm', 'rms_norm', 'pow mean add rsqrt mul mul']],
  ['rotation', tokens, ['formulas']],
  ['attention', tokens, ['scaled_dot_product_attention', 'matmul div masked_fill softmax matmul']],
  ['tiedEmbedding', tokens, ['embeddings']],
  ['cacheWrites', tokens, ['repeated-values', 'cache-writes']],
  ['recurrent', tokens, ['lstm', 'gru', 'lstm_cell', 'gru_cell']],
  ['convolution1d', tokens, ['conv1d gelu']],
  ['denseConvolution', images, ['max-pooling']],
  ['depthwise', images, ['conv2d relu6']],
])('%s matches the unoptimised graph', async (name, shapes, expected) => {
  const layout = fc.constantFrom(unchanged, unchanged, unchanged, permutation, slice);
  const steps = fc.tuple(fc.tuple(layout, choices), fc.tuple(fc.constant(LAYERS[name]), choices));
  expect(await checkPrograms(programsOf(shapes, steps), Math.ceil(programRuns / 4))).toEqual(
    expect.arrayContaining(expected),
  );
});
