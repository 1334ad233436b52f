// Weights are read from the file a piece at a time, as they are packed.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { load, tensor } from '../../../dist/index.js';
import { archiveOf, PROGRAM, recordsIn, WEIGHTS } from '../../formats/exported/support.js';
import { noise } from '../../fuzz/programs.js';
import { exact, expectClose, expectError, modelPath, runNode, temporaryFolder } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

function archive(data: Float32Array, outputs: number, inputs: number): Buffer {
  const records = recordsIn(readFileSync(modelPath('quantized/layer.pt2')));
  const resized = (name) =>
    String(records[name]).replace(/(?<="as_int": )[57]\b/g, (size) => String(size === '5' ? inputs : outputs));
  const changed = { [PROGRAM]: resized(PROGRAM), [WEIGHTS]: resized(WEIGHTS) };
  return archiveOf({ ...records, ...changed, 'data/weights/weight_0': Buffer.from(data.buffer) }, 'stored');
}

const script = (data: Float32Array, outputs: number, inputs: number) =>
  scriptFile(['return [torch.linear(x, self.weight)]'], { weight: { shape: [outputs, inputs], data } });

function saved(bytes: Buffer): string {
  const path = join(temporaryFolder(), 'model');
  writeFileSync(path, bytes);
  return path;
}

describe.each([archive, script])('a large %o', (fileOf) => {
  const [outputs, inputs] = [2000, 500];
  const data = noise(outputs * inputs, 1);
  const x = tensor(noise(inputs, 2), [1, inputs]);

  test('does not depend on its file once it is loaded', async () => {
    const bytes = fileOf(data, outputs, inputs);
    const path = saved(bytes);
    await using plain = await load(path, { device: 'cpu', optimize: false });
    await using model = await load(path, { device: 'cpu' });
    writeFileSync(path, bytes.fill(7), { flag: 'r+' });
    rmSync(path);
    expectClose(await model.forward(x), await plain.forward(x), { atol: 1e-4, rtol: 1e-5 });
    expectClose(model.attribute('weight'), tensor(data, [outputs, inputs]), exact);
  });

  test.each([0, 1_000_000, data.byteLength - 4])('is refused if byte %i of its weight is damaged', async (offset) => {
    const bytes = fileOf(data, outputs, inputs);
    bytes[bytes.indexOf(Buffer.from(data.buffer, 0, 64)) + offset] ^= 1;
    for (const options of [{ device: 'cpu' }, { quantize: 'int4' }])
      await expectError(load(saved(bytes), options), { code: 'ERR_TORCH_MODEL_FILE', message: ['weight'] });
  });

  test('does not blame the optimiser for a damaged weight', async () => {
    const bytes = fileOf(data, outputs, inputs);
    bytes[bytes.indexOf(Buffer.from(data.buffer, 0, 64))] ^= 1;
    const { stdout, stderr } = await runNode(
      `await torch.load(${JSON.stringify(saved(bytes))}, { device: 'cpu' }).catch(({ code }) => console.log(code));`,
    );
    expect([stdout.trim(), stderr]).toEqual(['ERR_TORCH_MODEL_FILE', '']);
  });

  // The sanitizers keep freed memory, and an emulator has its own.
  test.skipIf(process.platform !== 'linux' || process.env.ASAN_OPTIONS || process.env.TEST_NODE).each([
    [{ device: 'cpu' }, 64],
    [{ quantize: 'int4' }, 10],
  ])('needs little more memory to load with %o than the %i MiB that stay', async (options, stay) => {
    const weight = Float32Array.from({ length: 2 ** 24 }, (_, at) => data[at % data.length]);
    const paths = [fileOf(data, outputs, inputs), fileOf(weight, 4096, 4096)].map(saved);
    const { stdout, stderr } = await runNode(`
      const [small, large] = ${JSON.stringify(paths)};
      const peak = () => Number(/VmHWM:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status'))[1]) / 1024;
      await torch.load(small, ${JSON.stringify(options)});
      const before = peak();
      await torch.load(large, ${JSON.stringify(options)});
      console.log(peak() - before);`);
    expect(Number.parseFloat(stdout), stderr).toBeLessThan(stay + 20);
  });
});

test('a stored mask is read before it picks from a stored table', async () => {
  const data = noise(20_000, 1);
  const file = scriptFile(['return [torch.add(x, torch.sum(torch.index(self.table, [self.mask])))]'], {
    table: { shape: [200, 100], data },
    mask: { shape: [200, 100], data: Uint8Array.from(data, (value) => Number(value > 0)) },
  });
  const [optimised, plain] = await Promise.all([true, false].map((optimize) => load(file, { optimize })));
  expectClose(await optimised.forward([1]), await plain.forward([1]), exact);
});
