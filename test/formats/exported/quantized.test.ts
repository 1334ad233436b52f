import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ops } from '../../../dist/index.js';
import { expectLayersShared, expectSameAsAlone } from '../../batching/support.js';
import { exact, expectClose, expectError, formatsOf, modelPath, readAnswers } from '../../helpers/index.js';
import { open } from './support.js';

const openFile = (name, options = {}) => open(readFileSync(modelPath(`quantized/${name}.pt2`)), options);
const errorOf = (actual, expected) => Math.hypot(...actual.sub(expected).data) / Math.hypot(...expected.data);
const rounding = { atol: 1e-5, rtol: 1e-5 };

describe('files that users quantised', () => {
  const answers = readAnswers('quantized/by_users');

  test.each([
    ['torchao_int8', 'int8', 3],
    ['torchao_int8_groups', 'int8', 3],
    ['torchao_int8_dynamic', 'int8', 3],
    ['torchao_int4', 'int4', 3],
    ['torchao_int4_asymmetric', 'int4', 3],
    ['torchao_int4_dynamic', 'int4', 3],
    ['torchao_table', 'int4', 1],
    ['pt2e_static', 'int8', 3],
    ['pt2e_dynamic', 'int8', 3],
    ['pt2e_convolutions', '', 0],
    ['per_tensor', 'int8', 2],
    ['operators', '', 0],
  ])("%s gives Python's answers, with its weights in %s", async (name, format, layers) => {
    const [model, plain] = [await openFile(name), await openFile(name, { optimize: false })];
    expect(formatsOf(model)).toEqual(Array(layers).fill(format));
    for (const { args, result } of answers[name]) {
      for (const each of [model, plain]) expectClose(await each.run(args), result, rounding);
    }
    const { explained } = await expectSameAsAlone(
      model,
      answers[name].map(({ args }) => args),
    );
    if (layers > 1) expectLayersShared(explained);
  });

  test.each(['torchao_int8', 'torchao_int4_asymmetric'])('quantize makes %s round its inputs too', async (name) => {
    const model = await openFile(name, { quantize: 'int8' });
    expect(formatsOf(model)).toEqual(formatsOf(await openFile(name)));
    const { args, result } = answers[name][1];
    const error = errorOf(await model.run(args), result);
    expect([error > 1e-4, error < 0.03], `${error}`).toEqual([true, true]);
  });

  test('the float32 weights that PT2E leaves in a file are not loaded', async () => {
    const model = await openFile('pt2e_static');
    await expectError(() => model.attribute('first.weight'), { code: 'ERR_TORCH_ARGUMENT' });
  });
});

describe('weights as export stores them', () => {
  const answers = readAnswers('quantized/by_export');

  test('16 bits give the answers of the original', async () => {
    const { calls, original } = answers.export_16_bits;
    const model = await openFile('export_16_bits');
    expect(formatsOf(model)).toEqual(['bfloat16', 'bfloat16', 'float16', 'bfloat16', 'bfloat16', 'bfloat16']);
    expectClose(await model.run(calls[0].args), original, rounding);
  });

  test.each([
    ['export_int8', ['int8', 'int8', 'int8', 'int8', 'int8', 'int8']],
    ['export_int4', ['int8', 'int8', 'int4', 'int4', 'int8', 'int8']],
  ])("%s gives Python's answers, up to the rounding of its inputs", async (name, formats) => {
    const [{ args, result }] = answers[name].calls;
    const model = await openFile(name);
    expect(formatsOf(model)).toEqual(formats);
    expect(errorOf(await model.run(args), result)).toBeLessThan(0.03);
    for (const options of [{ optimize: false }, { dtype: 'float32' }])
      expectClose(await (await openFile(name, options)).run(args), result, rounding);
    expect(errorOf(await (await openFile(name, { dtype: 'float16' })).run(args), result)).toBeLessThan(3e-3);
  });

  test.each(Object.keys(answers))('a weight of %s keeps its name, and can be set', async (name) => {
    const { calls, wide } = answers[name];
    const [model, plain] = [await openFile(name), await openFile(name, { optimize: false })];
    expectClose(model.attribute('wide.weight').narrow(0, 0, 2), wide, exact);
    for (const each of [model, plain]) each.setAttribute('wide.weight', ops.zeros([96, 64]));
    const [actual, expected] = [await model.run(calls[0].args), await plain.run(calls[0].args)];
    expect([errorOf(actual, expected) < 0.03, errorOf(actual, calls[0].result) > 0.3]).toEqual([true, true]);
  });
});
