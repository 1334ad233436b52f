import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { load, loadSync, tensor } from '../../dist/index.js';
import { chooseRuntime } from '../../dist/runtime/load-addon.js';
import { expectClose, expectError, modelPath, readAnswers } from '../helpers/index.js';

// A link to LibTorch that has no torchvision beside it.
const home = mkdtempSync(join(tmpdir(), 'libtorch-node-test-'));
symlinkSync(chooseRuntime().libtorch.path, join(home, 'torch'));
process.env.LIBTORCH = join(home, 'torch');

const model = loadSync(modelPath('formats/operators'));
const answers = readAnswers('formats/operators');
const nms = model.method('nms');
const roiAlign = model.method('roi_align');
afterAll(() => rmSync(home, { recursive: true }));

describe("the built-in operators give torchvision's answers", () => {
  test.each(Object.keys(answers))('%s', async (name) => {
    const { method, args, result } = answers[name];
    // The pixels reach 100, so their rounding reaches 1e-5.
    expectClose(await model.method(method).call(...args), result, { atol: name.includes('float64') ? 1e-12 : 1e-5 });
  });

  test.each(['float16', 'bfloat16'] as const)('in %s', async (dtype) => {
    const cast = (values) => Promise.all(values.map((each) => each.to?.({ dtype }) ?? each));
    // These inputs are exact in both types, so only the result is rounded.
    const pooled = answers['roi_align: boxes outside the image, aligned True'];
    const result = await roiAlign.call(...(await cast(pooled.args)));
    expect(result.dtype).toBe(dtype);
    expectClose(await result.to({ dtype: 'float32' }), pooled.result, { atol: 1e-5, rtol: 2 ** -8 });
    const kept = answers['nms: ties'];
    expectClose(await nms.call(...(await cast(kept.args))), kept.result);
  });
});

describe('bad input to a built-in operator', () => {
  const image = tensor(new Float32Array(16).fill(1), [1, 1, 4, 4]);
  const pool = (box: number[], input = image) => roiAlign.call(input, [box], 1, 1, 1, 0, true);

  test.each([
    ['boxes of three numbers', () => nms.call([[1, 2, 3]], [1], 0.5), '[N, 4]'],
    ['too few scores', () => nms.call([[1, 2, 3, 4]], [], 0.5), 'scores must have the shape [1]'],
    ['a box with no image index', () => pool([0, 0, 1, 1]), '[K, 5]'],
    ['an image index that is too large', () => pool([1, 0, 0, 1, 1]), 'image 1 of 1'],
    ['a negative image index', () => pool([-1, 0, 0, 1, 1]), 'image -1 of 1'],
    ['an image index that is NaN', () => pool([Number.NaN, 0, 0, 1, 1]), 'names image'],
    ['an image with no batch axis', () => pool([0, 0, 0, 1, 1], tensor([[[1]]])), '[N, C, H, W]'],
    ['an enormous box', () => pool([0, 0, 0, 2 ** 60, 1]), 'too many samples'],
  ])('%s is an error', async (_name, call, words) => {
    await expectError(call, { code: 'ERR_TORCH_EXECUTION', message: [words] });
  });

  test.each([Number.NaN, Number.POSITIVE_INFINITY])('a box that reaches %d samples nothing', async (edge) => {
    expect((await pool([0, 0, 0, edge, 2])).item()).toBe(0);
  });
});

test('another torchvision operator is named, with the remedy', async () => {
  const message = ['torchvision::roi_pool', '--with-torchvision', 'opLibraries'];
  await expectError(load(modelPath('formats/roi_pool')), { code: 'ERR_TORCH_OPERATOR', message });
});

test('the operator that box_iou names for rotated boxes fails only when it is called', async () => {
  const call = model.method('box_iou').call([[1, 1, 2, 2, 30]], 'cxcywhr');
  await expectError(call, { code: 'ERR_TORCH_OPERATOR', message: ['torchvision::box_iou_rotated'] });
});
