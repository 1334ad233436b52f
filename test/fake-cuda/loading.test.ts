import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../helpers/index.js';
import { onFake } from './journal.js';

test.each(["open('mlp')", "open('mlp', { device: 'auto' })", 'torch.tensor([1]).to({ device })'])(
  '%s starts the driver off the event loop',
  async (start) => {
    const events = await onFake(`return during(() => ${start});`);
    expect(events[0].event).toBe('start');
    expect(events.filter(({ thread }) => thread === 'main')).toEqual([]);
  },
);

test('a model on the second GPU makes no context on the first', async () => {
  const contexts = await onFake(`
    const model = await open('mlp', { device: 'cuda:1' });
    const kept = await model.run([[[1, 2, 3, 4]]], { keepOnDevice: true });
    model.method('twice').callSync(kept.add(1));
    await kept.to({ device: 'cpu' });
    torch.memory();
    await model.dispose();
    torch.releaseCachedMemory();
    return journal().filter(({ event }) => event === 'context').map(({ gpu }) => gpu);`);
  expect(contexts).toEqual([1]);
});

test.each(['batching/quantised', 'batching/quantised_norm', 'gpu/quantised_half'])(
  'auto takes the CPU for %s, and says why',
  async (name) => {
    const outcome = await onFake(`return [(await torch.load(modelPath('${name}'))).device, warnings.slice(0, 1)];`);
    expect(outcome).toEqual(['cpu', [expect.stringMatching(/^TORCH_GPU_UNUSED: .* is quantised/)]]);
  },
);

test('memory is bounded by the threads, flat over reloads, and all given back', async () => {
  const { reserved, released } = await onFake(
    `
    const reserved = [];
    await repeat(6, async () => {
      const models = await Promise.all(Array.from({ length: 16 }, () => open('mlp', { concurrency: 2 })));
      await Promise.all(models.flatMap((model) => Array.from({ length: 8 }, () => model.forward([[1, 2, 3, 4]]))));
      await Promise.all(models.map((model) => model.dispose()));
      reserved.push(mebibytes());
    });
    torch.releaseCachedMemory();
    return { reserved, released: torch.memory().devices[0] };`,
    { WAIT_MS: 1 },
  );
  // Eight threads, each with a workspace of 32 MiB and a block of small tensors, and a block for the weights.
  expect(reserved).toEqual(Array(6).fill(8 * (32 + 2) + 2));
  expect(released).toMatchObject({ allocated: 0, reserved: 0 });
});

test("an older toolkit on LD_LIBRARY_PATH does not stand in for the wheel's libraries", async () => {
  const folder = temporaryFolder();
  for (const name of ['libnvJitLink.so.13', 'libcudnn_graph.so.9']) {
    const options = ['-shared', '-x', 'c++', '-', `-Wl,-soname,${name}`, '-o', join(folder, name)];
    execFileSync('c++', options, { input: '' });
  }
  const outcome = await onFake(
    `const { cuda } = torch.runtime();
    const open = fs.readFileSync('/proc/self/maps', 'latin1');
    return [cuda.reason ?? 'available', open.includes('nvidia/cudnn/lib/libcudnn_graph'), open.includes(process.env.LD_LIBRARY_PATH)];`,
    {},
    { LD_LIBRARY_PATH: folder },
  );
  expect(outcome).toEqual(['available', true, false]);
});
