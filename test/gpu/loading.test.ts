import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { expectClose, expectError, readAnswers } from '../helpers/index.js';
import { answers, computing, device, deviceCount, kind, loadOnDevice, rounding } from './device.js';

const { args, result } = answers.mlp;

describe.each([true, false])('with optimize: %s', (optimize) => {
  computing.each([
    [kind, device],
    [`${kind}:${deviceCount - 1}`, `${kind}:${deviceCount - 1}`],
  ])('%s holds the input, the weights and plain attributes', async (given, name) => {
    const model = await loadOnDevice('mlp', { device: given, optimize });
    const [devices] = await model.method('facts').call(...args);
    expect([model.device, ...devices]).toEqual([name, name, name, name]);
    expectClose(await model.forward(...args), result, rounding);
    expectClose(model.forwardSync(...args), result, rounding);
  });

  computing.each(['saved_on_cuda', 'frozen_on_cuda', 'traced_on_cuda'])('a file %s runs', async (name) => {
    const shifted = readAnswers('files/shifted')['three rows'];
    const model = await loadOnDevice(`files/${name}`, { optimize });
    expectClose(await model.forward(...shifted.args), shifted.result, rounding);
  });

  computing.each(['masked', 'packed'])('%s, traced on the CPU, runs', async (name) => {
    const model = await loadOnDevice(name, { optimize });
    expectClose(await model.forward(...answers[name].args), answers[name].result, rounding);
  });

  computing.each([device, 'cpu'])('a script that names a GPU runs on %s', async (chosen) => {
    const model = await loadOnDevice('names_cuda', { device: chosen, optimize });
    const sum = await model.run([tensor([1, 2])], { keepOnDevice: true });
    expect(sum.device).toBe(chosen);
    expect((await sum.to({ device: 'cpu' })).toArray()).toEqual([3, 4]);
  });

  computing.each([
    ['float16', 2 ** -9],
    ['bfloat16', 2 ** -6],
  ])('%s casts floats, and nothing else', async (dtype, atol) => {
    const model = await loadOnDevice('mlp', { dtype, optimize });
    const [, sizes, serial] = await model.method('facts').call(...args);
    expect([sizes, serial.item()]).toEqual([[2, 2, 2], 2n ** 24n + 1n]);
    expectClose(await model.forward(...args), result, { atol });
  });
});

test('a script that names the CPU gets the CPU', async () => {
  const onHost = (await loadOnDevice('tools')).method('on_host');
  expectClose(await onHost.run([tensor([1, 2])], { keepOnDevice: true }), tensor([1, 2]));
});

test('a script that mixes devices fails with both their names', async () => {
  const mixed = (await loadOnDevice('tools')).method('mixed');
  await expectError(mixed.call([1, 2]), { code: 'ERR_TORCH_EXECUTION', message: [device, 'cpu', 'export it again'] });
});

test('an index past the last device is refused', async () => {
  const missing = `${kind}:${deviceCount}`;
  const refusal = { code: 'ERR_TORCH_DEVICE', message: ['no such index', `${kind}:${deviceCount - 1}`] };
  await expectError(loadOnDevice('mlp', { device: missing }), refusal);
  await expectError(tensor([1]).to({ device: missing }), refusal);
});

test.each(['gpu', 'meta', 'xla', `${kind}:-1`, `${kind}:256`, `${kind}:0:0`])('%s never falls back', async (name) => {
  await expectError(loadOnDevice('mlp', { device: name }), { code: 'ERR_TORCH_DEVICE', message: [name] });
});

computing('state stays on the device, and earlier results keep their values', async () => {
  const model = await loadOnDevice('total', { concurrency: 2, warmup: [[[9, 9]]] });
  const totals = await Promise.all([1, 2, 3].map((step) => model.run([[step, 1]], { keepOnDevice: true })));
  const values = await Promise.all(totals.map(async (total) => (await total.to({ device: 'cpu' })).toArray()));
  expect(values.join(' ')).toBe('1,1 3,2 6,3');
  expect(model.attribute('total').toArray()).toEqual([6, 3]);
});

test('a quantised file is refused clearly', async () => {
  await expectError(loadOnDevice('batching/quantised'), {
    code: 'ERR_TORCH_DEVICE',
    message: ['is quantised', "device: 'cpu'"],
  });
});
