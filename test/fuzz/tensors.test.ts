import assert from 'node:assert/strict';
import fc from 'fast-check';
import { test } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { DTYPE_INFO, DTYPES } from '../../dist/values/tensor/dtypes.js';
import { modelPath } from '../helpers/index.js';
import { attempt, check } from './support.js';

const echo = loadSync(modelPath('values/tensors'));
const bytesOf = (data) => Buffer.from(data.buffer, data.byteOffset, data.byteLength);

const BUFFERS = {
  plain: (size) => new ArrayBuffer(size),
  shared: (size) => new SharedArrayBuffer(size),
  resizable: (size) => new ArrayBuffer(size, { maxByteLength: 2 * size }),
  growable: (size) => new SharedArrayBuffer(size, { maxByteLength: 2 * size }),
};

test('a view of any dtype, size and kind of buffer reaches the model bit for bit', () => {
  // The lengths straddle the size above which a tensor is no longer copied into the tape.
  const length = fc.oneof(fc.nat(9), fc.integer({ min: 250, max: 4200 }));
  const kind = fc.constantFrom(...Object.keys(BUFFERS));
  const contents = fc.uint8Array({ minLength: 1, maxLength: 7 });
  check(
    fc.property(
      fc.constantFrom(...DTYPES),
      length,
      fc.nat(3),
      kind,
      contents,
      (dtype, count, skipped, buffer, pattern) => {
        const { Data, width } = DTYPE_INFO[dtype];
        const start = skipped * Data.BYTES_PER_ELEMENT;
        const data = new Data(BUFFERS[buffer](start + count * width * Data.BYTES_PER_ELEMENT), start);
        bytesOf(data).fill(dtype === 'bool' ? pattern.map((byte) => byte & 1) : pattern);
        const result = echo.forwardSync({ dims: [count], type: dtype, data });
        assert.deepEqual([result.dtype, result.shape], [dtype, [count]]);
        assert.ok(bytesOf(result.data).equals(bytesOf(data)));
      },
    ),
  );
});

test('a shape is accepted exactly when it is sound and fits the data', () => {
  const extreme = fc.constantFrom(-1, 0.5, NaN, Infinity, 2 ** 31, 2 ** 32, 2 ** 52, 2 ** 53, 2 ** 64, '1', null);
  const size = fc.oneof({ arbitrary: fc.nat(3), weight: 4 }, { arbitrary: extreme, weight: 1 });
  const product = (sizes) => sizes.reduce((total, each) => total * BigInt(each), 1n);
  check(
    fc.property(fc.array(size, { maxLength: 5 }), fc.constantFrom(0, 0, 1), (shape, surplus) => {
      const sound =
        shape.every((each) => Number.isSafeInteger(each) && each >= 0) && product(shape.filter(Boolean)) < 2n ** 53n;
      // A product that overflows 32 or 64 bits often wraps to 0, so give such a shape 0 elements of data.
      const count = (sound && product(shape) < 1000n ? Number(product(shape)) : 0) + surplus;
      const { value, error } = attempt(() => echo.forwardSync(tensor(new Float32Array(count), shape)));
      if (sound && product(shape) === BigInt(count)) assert.deepEqual(value?.shape ?? error, shape);
      else assert.equal(error?.code, 'ERR_TORCH_ARGUMENT');
    }),
  );
});

test('nested arrays are accepted exactly when they are rectangular', () => {
  const { nested } = fc.letrec((tie) => ({
    nested: fc.oneof({ maxDepth: 3 }, fc.nat(99), fc.array(tie('nested'), { maxLength: 2 })),
  }));
  const outline = (value) => JSON.stringify(value).replace(/\d+/g, '0');
  const rectangular = (value) =>
    !Array.isArray(value) || (value.every(rectangular) && new Set(value.map(outline)).size < 2);
  check(
    fc.property(fc.array(nested, { maxLength: 3 }), (rows) => {
      const { value, error } = attempt(() => echo.forwardSync(rows).toArray());
      assert.deepEqual(value ?? error.code, rectangular(rows) ? rows : 'ERR_TORCH_ARGUMENT');
    }),
  );
});

test('an integer dtype holds a value exactly, or refuses it', () => {
  const nearPower = fc.tuple(
    fc.constantFrom(0n, 7n, 8n, 15n, 16n, 31n, 32n, 53n, 63n, 64n),
    fc.constantFrom(1n, -1n),
    fc.bigInt(-2n, 2n),
  );
  check(
    fc.property(fc.constantFrom(8, 16, 32, 64), fc.boolean(), nearPower, (bits, signed, [power, sign, offset]) => {
      const whole = sign * 2n ** power + offset;
      const fits = (signed ? BigInt.asIntN : BigInt.asUintN)(bits, whole) === whole;
      const { value, error } = attempt(() => BigInt(tensor([whole], [1], `${signed ? '' : 'u'}int${bits}`).item()));
      assert.equal(value ?? error.code, fits ? whole : 'ERR_TORCH_ARGUMENT');
    }),
  );
});
