import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { load, loadSync, tensor } from '../../dist/index.js';
import { exact, expectClose, modelPath, readAnswers, root, runNode } from '../helpers/index.js';
import { scriptFile } from '../helpers/script-file.js';

const open = (name, options = {}) => load(modelPath(`answers/${name}`), { device: 'cpu', ...options });
const optionsOf = (name) => (name === 'gradient' ? { grad: true } : {});
const STATEFUL = ['traced_total', 'first_call', 'last_width', 'gradient'];
const FILES = ['marks', 'sizes', 'layouts', 'numbers', 'not_inlined', 'hooks', 'hooked_child', 'autocast', ...STATEFUL];

describe.each(FILES)("%s gives Python's answers", (name) => {
  describe.each(Object.entries(readAnswers(`answers/${name}`)))('%s', (_, calls) => {
    const [requests, results] = [calls.map(({ args }) => args), calls.map(({ result }) => result)];
    const method = async (options) => (await open(name, { ...optionsOf(name), ...options })).method(calls[0].method);

    test.each([true, false])('one by one, with optimize: %s', async (optimize) => {
      const opened = await method({ optimize });
      for (const { args, result } of calls) expectClose(await opened.call(...args), result);
    });

    test('in a batch', async () => expectClose(await (await method({})).batch(requests), results));
  });
});

test.each(STATEFUL)('%s has state, of which warm-up leaves no trace', async (name) => {
  const calls = readAnswers(`answers/${name}`).forward;
  const model = await open(name, { ...optionsOf(name), warmup: calls.map(({ args }) => args) });
  expect([model.stateful, model.method('forward').stateful]).toEqual([true, true]);
  for (const { args, result } of calls) expectClose(await model.forward(...args), result);
});

test.each([true, false])('a loop keeps a value that the next operator reads too, with optimize: %s', (optimize) => {
  const body = [
    'y = torch.mul(x, 0.5)',
    'for _ in range(torch.size(x, 0)):',
    '  y = torch.add_(torch.type_as(torch.full([2, 1, 1, 1], float(self.one)), x), y)',
    'z = torch.batch_norm(torch.add(x, y), self.a, self.a, self.a, self.a, False, 0.1, 1e-05, True)',
    'return [torch.permute(torch.conv2d(z, self.w, None, [1, 1], [0, 0], [1, 1], 1), [0, 3, 1, 2])]',
  ];
  const ones = (...shape) => ({ shape, data: Float32Array.of(1) });
  const model = loadSync(scriptFile(body, { one: 1, a: ones(1), w: ones(1, 1, 1, 1) }), { device: 'cpu', optimize });
  // PyTorch gives 3.5 for each row.
  expectClose(model.forwardSync(tensor([1, 1], [2, 1, 1, 1])), [tensor([3.5, 3.5], [2, 1, 1, 1])]);
});

test('a strided convolution down to one column is right', () => {
  const w = { shape: [8, 1, 3, 3], data: Float32Array.from({ length: 72 }, (_, index) => index + 1) };
  const file = scriptFile(['return [torch.conv2d(x, self.w, None, [1, 2], [2, 1], [1, 1], 1)]'], { w });
  const [result] = loadSync(file, { device: 'cpu' }).forwardSync(tensor([1, 10], [1, 1, 2, 1]));
  // PyTorch's first channel.
  expect([...result.data.subarray(0, 4)]).toEqual([8, 85, 52, 20]);
});

test("a hook's result is the method's declared result", async () => {
  expect(String((await open('hooks')).signature)).toBe('forward(x: Tensor, offset: int) -> Dict[str, Tensor]');
  await expect((await open('hooks')).forward([1], -1)).rejects.toThrow('the offset must be positive');
});

describe('folding', () => {
  test('makes a small mask once, but widens no weight and makes nothing huge', async () => {
    const model = await open('sizes');
    expect(model.method('makes_a_mask').listing()).not.toContain('aten::triu');
    expect(model.method('expands_weights').listing()).toContain('Char(40, 40');
    expect(model.method('forward').listing()).toContain('aten::ones');
  });

  test('does not divide by zero in a branch that never runs', async () => {
    const [{ args, result }] = readAnswers('answers/extremes').forward;
    expectClose(await (await open('extremes')).forward(...args), result, exact);
  });

  test('does not make the huge tensor even for a moment', async () => {
    const { stdout } = await runNode(`
      torch.loadSync(modelPath('answers/marks'), { device: 'cpu' });
      const before = process.resourceUsage().maxRSS;
      torch.loadSync(modelPath('answers/sizes'), { device: 'cpu' });
      console.log((process.resourceUsage().maxRSS - before) / 1024);`);
    // The tensor would take 549 MiB.
    expect(Number.parseFloat(stdout)).toBeLessThan(100);
  });
});

test.runIf(process.arch === 'x64')('padding wider than the kernel is safe on AVX2', async () => {
  const [{ args, result }] = readAnswers('answers/layouts').wide_padding;
  const { stdout, signal } = await runNode(
    `const { data, shape } = ${JSON.stringify(args[0])};
    const method = torch.loadSync(modelPath('answers/layouts'), { device: 'cpu' }).method('wide_padding');
    console.log(JSON.stringify(method.callSync(torch.tensor(data, shape, 'float32'))));`,
    { env: { ONEDNN_MAX_CPU_ISA: 'AVX2', ATEN_CPU_CAPABILITY: 'avx2' } },
  );
  expect(signal).toBeNull();
  const { data, shape } = JSON.parse(stdout);
  expectClose(tensor(data, shape, 'float32'), result);
});

describe.each([
  ['bfloat16', 0.06],
  ['float16', 0.01],
])('a trace that names float32 runs in %s', (dtype, atol) => {
  test.each([true, false])('and keeps its angles exact, with optimize: %s', async (optimize) => {
    const [{ args, result }] = readAnswers('answers/decoder').forward;
    const model = await open('decoder', { dtype, optimize });
    const { turns, hidden } = await model.forward(...args);
    expectClose(turns, result.turns);
    expectClose(hidden, result.hidden, { atol });
    expect(model.attribute('projections.weight').dtype).toBe(dtype);
  });

  test.each(Object.entries(readAnswers('answers/extremes')))('%s, beside extreme numbers', async (name, [call]) => {
    const method = (await open('extremes', { dtype })).method(name);
    expectClose(await method.call(...call.args), call.result, { atol });
    expect(method.stateful).toBe(name === 'counted');
  });

  test('with recurrent layers', async () => {
    const [{ args, result }] = readAnswers('answers/recurrent').forward;
    expectClose(await (await open('recurrent', { dtype })).forward(...args), result, { atol: atol / 4 });
  });
});

test('a file quantised for QNNPACK gives its answer on that engine', async () => {
  const [{ result }] = readAnswers('answers/qnnpack').forward;
  const { stdout } = await runNode(`
    torch.configure({ quantizedEngine: 'qnnpack' });
    const model = await torch.load(modelPath('answers/qnnpack'), { device: 'cpu' });
    console.log(JSON.stringify((await model.forward([Array(64).fill(1)])).toArray()));`);
  expectClose(tensor(JSON.parse(stdout)), result, exact);
});

test.each(['qnnpack', 'full_range'])('%s uses all eight bits, and overflows on no engine by default', async (name) => {
  const [{ args, result }] = readAnswers(`answers/${name}`).forward;
  const actual = [await (await load(modelPath(`answers/${name}`), { device: 'cpu' })).forward(...args)].flat();
  for (const [index, expected] of [result].flat().entries()) {
    // Engines round differently, by at most one of the result's 255 steps.
    expectClose(actual[index], expected, { atol: Math.max(...expected.data) / 254, rtol: 0 }, `layer ${index}`);
  }
});

test('no pass fails on any method of any test model', async () => {
  const files = readdirSync(join(root, 'models'), { recursive: true }).filter((file) => file.endsWith('.pt'));
  let methods = 0;
  for (const file of files.filter((each) => !/unknown_operator|roi_pool|counts/.test(each))) {
    const model = loadSync(modelPath(file), { device: 'cpu' });
    for (const name of model.methods) {
      const passes = model.method(name).passes();
      expect(
        passes.filter(({ failure }) => failure),
        `${name} of ${file}`,
      ).toEqual([]);
      methods += Number(passes.length > 0);
    }
    await model.dispose();
  }
  expect(methods).toBeGreaterThan(200);
});
