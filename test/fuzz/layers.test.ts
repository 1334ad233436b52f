// Compares each kernel with the unoptimised graph, at sizes that fill vectors, tiles and threads, in any layout, and
// with a NaN and an outlier.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkPrograms, programRuns } from './both-forms.js';
import { LAYERS } from './layers.js';
import { OPERATORS } from './own-operators.js';
import { channelsLast, choices, permutation, programsOf, slice } from './programs.js';

const upTo = (max) => fc.integer({ min: 1, max });
const tokens = fc.tuple(upTo(2), upTo(3), fc.constantFrom(1, 2, 5, 13, 50), fc.constantFrom(1, 2, 7, 16, 34, 64, 130));
const images = fc.tuple(upTo(2), fc.constantFrom(3, 32, 41), upTo(30), upTo(30));
const unchanged = () => {};

test.each([
  ['siblings', tokens, ['sibling-layers', 'linear mul']],
  ['tanhGelu', tokens, ['linear gelu']],
  ['norm', tokens, ['layer_norm', 'rms_norm', 'pow mean add rsqrt mul mul']],
  ['rotation', tokens, ['formulas']],
  ['attention', tokens, ['scaled_dot_product_attention', 'matmul div masked_fill softmax matmul']],
  ['tiedEmbedding', tokens, ['embeddings']],
  ['cacheWrites', tokens, ['repeated-values', 'cache-writes']],
  ['recurrent', tokens, ['lstm', 'gru', 'lstm_cell', 'gru_cell']],
  ['convolution1d', tokens, ['conv1d gelu']],
  ['convolution3d', images, ['conv3d add relu']],
  ['denseConvolution', images, ['max_pool2d']],
  ['narrowGroups', images, ['bands']],
  ['transposedConvolution', images, ['conv_transpose2d']],
  ['joinedConvolutions', images, ['joined-convolutions']],
  ['encoderLayer', tokens, ['encoder-layers']],
  ['elementwiseTree', images, ['elementwise']],
  ['joining', images, ['cat', 'stack']],
  ['moving', images, ['roll', 'flip', 'repeat', 'reshape', 'pixel_shuffle', 'glu']],
  ['padding', images, ['pad']],
  ['pooling', images, ['max_pool1d', 'max_pool2d', 'avg_pool1d', 'avg_pool2d', 'adaptive_avg_pool2d']],
  ['resizing', images, ['upsample_nearest2d', 'upsample_linear1d', 'upsample_bilinear2d']],
  ['reduction', images, ['mean', 'sum', 'amax', 'softmax']],
  ['groupNorm', images, ['group_norm', 'instance_norm']],
  ['product', tokens, ['matmul', 'bmm']],
])('%s matches the unoptimised graph', async (name, shapes, expected) => {
  const layout = fc.constantFrom(unchanged, channelsLast, channelsLast, permutation, slice);
  const steps = fc.tuple(fc.tuple(layout, choices), fc.tuple(fc.constant(LAYERS[name] ?? OPERATORS[name]), choices));
  // PyTorch's own kernel answers 0 for a row of scores that are all NaN.
  const oddities = name === 'attention' ? [-50] : [Number.NaN, -50];
  expect(await checkPrograms(programsOf(shapes, steps), Math.ceil(programRuns / 6), oddities)).toEqual(
    expect.arrayContaining(expected),
  );
});
