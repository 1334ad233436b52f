// Compares the text that `run` prints piece by piece with JSON.stringify's.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { test } from 'vitest';
import { jsonPieces } from '../../dist/cli/run/result-line.js';
import { Tensor, tensor } from '../../dist/index.js';
import { DTYPE_INFO, DTYPES } from '../../dist/values/tensor/dtypes.js';
import { check, runs } from './support.js';

const shapes = fc.oneof(
  fc.array(fc.nat(3), { maxLength: 4 }),
  fc.tuple(fc.nat(2), fc.constantFrom(4095, 4096, 4097, 8192)),
);
const tensors = fc.tuple(fc.constantFrom(...DTYPES), shapes, fc.nat()).map(([dtype, shape, seed]) => {
  const { Data, width } = DTYPE_INFO[dtype];
  const data = new Data(shape.reduce((a, b) => a * b, width));
  // Any bits, so NaN and integers beyond 2^53 too.
  const bytes = new Uint8Array(data.buffer);
  for (const at of bytes.keys()) bytes[at] = Math.imul(seed + at * at, 0x9e3779b1) >>> (dtype === 'bool' ? 31 : 24);
  return tensor(data, shape, dtype);
});
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 3 },
    tensors,
    fc.jsonValue({ maxDepth: 1 }),
    fc.array(fc.option(tie('tree'), { nil: undefined }), { maxLength: 3 }),
    fc.dictionary(fc.string(), fc.option(tie('tree'), { nil: undefined }), { maxKeys: 3 }),
  ),
}));

/** Cuts the elements that `toJSON()` gives into the tensor's shape. */
function nest(data, [size, ...inner]) {
  if (size === undefined) return data[0];
  const stride = data.length / size;
  return Array.from({ length: size }, (_, at) => nest(data.slice(at * stride, (at + 1) * stride), inner));
}

function nestTensors(key, value) {
  return Tensor.isTensor(this[key]) ? nest(value.data, value.shape) : value;
}

test('the pieces of a result are its JSON', () => {
  check(
    fc.property(tree, fc.boolean(), (value, nested) => {
      assert.equal([...jsonPieces(value, nested)].join(''), JSON.stringify(value, nested ? nestTensors : undefined));
    }),
    Math.min(runs, 20_000),
  );
});
