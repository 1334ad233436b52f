// The `cudaGraphs` option. test/fake-cuda/graphs.test.ts counts what a replay launches.
import { describe, expect, test } from 'vitest';
import { tensor } from '../../dist/index.js';
import { exact, expectClose, expectError } from '../helpers/index.js';
import { answers, computing, isStandIn, loadOnDevice, rounding, toHost, watchWarnings } from './device.js';

const graphed = (name, options = {}) => loadOnDevice(name, { cudaGraphs: true, ...options });
const times = (count) => Array.from({ length: count }, (_, index) => index);

describe.skipIf(isStandIn)('with cudaGraphs', () => {
  test.each([1, 3])(
    'each call gets its own answer, whatever its shapes and flags, at concurrency %i',
    async (concurrency) => {
      const warnings = watchWarnings();
      const model = await graphed('copies', { concurrency });
      const calls = times(120).map(async (index) => {
        const [rows, first] = [1 + (index % 3), index % 2 === 0];
        const parts = { a: tensor(Array(rows).fill(index)), b: tensor([-index]) };
        const [kept, size] = await model.run([parts, first], { keepOnDevice: true });
        return [kept, size, first ? parts.a : parts.b, rows];
      });
      for (const [kept, size, expected, rows] of await Promise.all(calls)) {
        expectClose([await toHost(kept), size], [expected, rows], exact);
      }
      expect(warnings()).toEqual([]);
    },
  );

  computing.each([
    ['mlp', rounding],
    ['halves', rounding],
    ['image', { atol: 5e-3 }],
  ])("%s gives PyTorch's answer", async (name, close) => {
    const warnings = watchWarnings();
    const model = await graphed(name);
    const { args, result } = answers[name];
    for (const _ of times(4)) await model.forward(args[0].mul(3));
    expectClose(await model.run(args), result, close);
    expect(warnings()).toEqual([]);
  });

  test('a replay still checks ids', async () => {
    const model = await graphed('lookup');
    for (const _ of times(5)) await model.forward([1n]);
    await expectError(model.forward([4n]), { code: 'ERR_TORCH_EXECUTION', message: 'index out of range' });
    expect((await model.forward([3n])).shape).toEqual([1, 2]);
  });

  test.each([
    ['copies', 'by_element', [[1, 2]], 'waits for the elements'],
    [
      'copies',
      'by_mask',
      [
        [1, 2],
        [false, false],
      ],
      'aten::nonzero',
    ],
    ['copies', 'uploading', [[1, 2]], 'between the host and the GPU'],
    ['copies', 'hasty', [[1, 2]], 'between the host and the GPU'],
    ['copies', 'noisy', [[1, 2]], 'random numbers'],
    ['copies', 'forker', [[1, 2]], 'returns an object'],
    ['total', 'forward', [[1, 2]], 'the attribute total'],
  ])('%s.%s runs without, and says why once', async (file, name, args, reason) => {
    const warnings = watchWarnings();
    const method = (await graphed(file)).method(name);
    for (const _ of times(6)) await method.run(args);
    expect(warnings()).toEqual([expect.stringMatching(new RegExp(`^TORCH_NOT_CAPTURED: .*${name}.*${reason}`))]);
  });

  test('a new attribute is not hidden by an old graph', async () => {
    const warnings = watchWarnings();
    const model = await graphed('mlp');
    for (const _ of times(5)) await model.run(answers.mlp.args);
    model.setAttribute('shift', [1, 2, 3, 4]);
    await model.run(answers.mlp.args);
    expect(warnings().at(-1)).toContain('the attribute shift');
  });
});

test('the option changes nothing on the CPU', async () => {
  const model = await graphed('mlp', { device: 'cpu' });
  for (const _ of times(5)) expectClose(await model.run(answers.mlp.args), answers.mlp.result, rounding);
});
