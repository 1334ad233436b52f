import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { test } from 'vitest';
import { parseNpy } from '../../dist/cli/run/npy.js';
import { identify } from '../../dist/formats/identify.js';
import { modelPath } from '../helpers/index.js';
import { attempt, check } from './support.js';

const read = (name: string) => readFileSync(modelPath(name));

/** Overwrites a few places, counted from the start or (if negative) the end, and may cut the file short. */
const damage = fc.record({
  writes: fc.array(
    fc.tuple(
      fc.integer({ min: -700, max: 130 }),
      fc.oneof(fc.uint8Array({ maxLength: 4 }), fc.constant(Buffer.alloc(8, 255))),
    ),
    { maxLength: 3 },
  ),
  kept: fc.option(fc.nat(), { freq: 2 }),
});

function damaged(file: Buffer, { writes, kept }): Buffer {
  const copy = Buffer.from(file);
  for (const [position, bytes] of writes)
    Buffer.from(bytes).copy(copy, position < 0 ? Math.max(0, copy.length + position) : position % copy.length);
  return kept === null ? copy : copy.subarray(0, kept % copy.length);
}

test('a damaged file is refused, and only a TorchScript file passes for one', () => {
  const others = ['checkpoint', 'interchange', 'legacy_checkpoint', 'pickled_module', 'tensors_only'];
  const files = ['modules/busy', ...others.map((name) => `files/${name}.bin`)].map(read);
  check(
    fc.property(fc.nat(files.length - 1), damage, (index, harm) => {
      const file = damaged(files[index], harm);
      const { value, error } = attempt(() => identify(file).format.name);
      if (error) assert.equal(error.code, 'ERR_TORCH_MODEL_FILE');
      else assert.deepEqual([value, index], ['torchscript', 0]);
      if (index === 0 && file.equals(files[0])) assert.equal(value, 'torchscript');
    }),
  );
});

test('made-up bytes are never a model', () => {
  const mark = fc.constantFrom(
    'PK\x03\x04',
    'PK\x01\x02',
    'PK\x05\x06',
    'PK\x06\x07',
    '\0'.repeat(16),
    '\xff'.repeat(8),
    '\x80',
    '{',
  );
  const piece = fc.oneof(
    mark.map((text) => Buffer.from(text, 'latin1')),
    fc.uint8Array({ maxLength: 20 }),
  );
  check(
    fc.property(fc.array(piece), (pieces) => {
      assert.equal(attempt(() => identify(Buffer.concat(pieces))).error?.code, 'ERR_TORCH_MODEL_FILE');
    }),
  );
});

function npy(descr: string, fortran: boolean, shape: unknown[], data: Buffer): Buffer {
  const sizes = shape.map((size) => `${size},`).join(' ');
  const header = `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${sizes}), }\n`;
  const versionAndLength = Buffer.from([2, 0, 0, 0, 0, 0]);
  versionAndLength.writeUInt32LE(header.length, 2);
  return Buffer.concat([Buffer.from('\x93NUMPY', 'latin1'), versionAndLength, Buffer.from(header), data]);
}

test('a .npy file is read right in either byte order and either axis order', () => {
  check(
    fc.property(fc.array(fc.nat(3), { maxLength: 4 }), fc.boolean(), fc.boolean(), (shape, big, fortran) => {
      const count = shape.reduce((total, size) => total * size, 1);
      const data = Buffer.alloc(2 * count);
      for (let index = 0; index < count; index++) data[big ? 'writeInt16BE' : 'writeInt16LE'](index, 2 * index);
      // Each element holds its own position in the file.
      const position = (at: number[]) =>
        at[fortran ? 'reduceRight' : 'reduce']((sum, index, axis) => sum * shape[axis] + index, 0);
      const expected = (at: number[]) =>
        at.length === shape.length
          ? position(at)
          : Array.from({ length: shape[at.length] }, (_, index) => expected([...at, index]));
      assert.deepEqual(parseNpy(npy(big ? '>i2' : '<i2', fortran, shape, data), 'x.npy').toArray(), expected([]));
    }),
  );
});

test('a damaged or absurd .npy file is refused, or gives no more than the bytes that it holds', () => {
  const files = ['big_endian', 'big_endian_complex', 'empty', 'float16', 'fortran', 'scalar', 'text'].map((name) =>
    read(`cli/${name}.npy`),
  );
  const size = fc.constantFrom(0, 1, 2, -1, 2 ** 32, 2n ** 64n, '9'.repeat(400));
  const shape = fc.oneof(
    { arbitrary: fc.array(size, { maxLength: 4 }), weight: 200 },
    fc.constant(Array(20_000).fill(1)),
  );
  const descr = fc.constantFrom('<f4', '>c8', '|b1', '<f0', '<i3', '|O', '<f99999999999');
  const absurd = fc.tuple(
    descr,
    fc.boolean(),
    shape,
    fc.constantFrom(0, 1, 4, 8).map((length) => Buffer.alloc(length)),
  );
  const file = fc.oneof(
    fc.tuple(fc.constantFrom(...files), damage).map(([whole, harm]) => damaged(whole, harm)),
    absurd.map((parts) => npy(...parts)),
  );
  check(
    fc.property(file, (bytes) => {
      const { value, error } = attempt(() => parseNpy(bytes, 'x.npy'));
      if (error) assert.equal(error.code, 'ERR_TORCH_ARGUMENT');
      else assert.ok(value.data.byteLength < bytes.length);
    }),
  );
});

test('a .npy file in Fortran order with thousands of axes is refused', () => {
  const file = npy('<f4', true, Array(20_000).fill(1), Buffer.alloc(4));
  assert.equal(attempt(() => parseNpy(file, 'x.npy')).error?.code, 'ERR_TORCH_ARGUMENT');
});
