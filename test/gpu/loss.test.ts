// An embedding index that is computed on the device, and is out of range, trips a device-side assertion, so each test needs a process of its own.
import { expect, test } from 'vitest';
import { answers, device, deviceCount, inChild, isStandIn } from './device.js';

const LOST = 'ERR_TORCH_DEVICE_LOST';
// The fake runtime must be told which kernel is to fail.
process.env.FAKE_CUDA_FAULTY_KERNEL = 'indexSelect';
const CODE_OF = `const codeOf = (promise) => promise.then(() => 'worked', (error) => error.code);`;

test('a failed device refuses everything after, and the process and the CPU go on', async () => {
  const outcome = await inChild(
    `${CODE_OF}
    const [lookup, tools, onCpu] = [await open('lookups'), await open('tools'), await open('lookup', { device: 'cpu' })];
    const kept = await torch.tensor([1n]).to({ device });
    let large = await tools.method('echo').call(new Float32Array(300000).fill(3));
    const { code, message } = await lookup.forward([99n]).catch((error) => error);
    const later = await Promise.all([
      lookup.forward([0n]), tools.method('echo').call([1]), open('mlp'),
      kept.to({ device: 'cpu' }), torch.tensor([1]).to({ device }), onCpu.forward(kept),
    ].map(codeOf));
    const lastOfLarge = large.data.at(-1);
    large.dispose();
    kept.dispose();
    await Promise.all([lookup.dispose(), tools.dispose()]);
    torch.releaseCachedMemory();
    return { code, message, later, lastOfLarge, cuda: torch.runtime().cuda, bytes: torch.memory().deviceBytes ?? 0,
      onCpu: (await onCpu.forward([3n, 0n])).toArray() };`,
  );
  expect(outcome).toMatchObject({ code: LOST, later: Array(6).fill(LOST), lastOfLarge: 3, bytes: 0 });
  expect(outcome.message).toMatch(new RegExp(`^${device} failed: .*device-side assert.*restart the process`));
  expect(outcome.onCpu).toEqual(answers.lookup.result.toArray());
  if (!isStandIn) expect(outcome.cuda).toMatchObject({ available: false, reason: expect.stringMatching(/Restart/) });
});

test('a batcher does not retry, and rejects what is queued', async () => {
  const { codes, stats } = await inChild(`${CODE_OF}
    const batcher = (await open('lookups')).batcher({ maxBatchSize: 4, maxDelayMs: 20, verify: false });
    const codes = await Promise.all([0n, 99n, ...Array(10).fill(1n)].map((id) => codeOf(batcher.call([id]))));
    return { codes, stats: batcher.stats() };`);
  expect(codes).toEqual(Array(12).fill(LOST));
  expect(stats).toMatchObject({ checkCalls: 0, queued: 0 });
  expect(stats.modelCalls).toBeLessThanOrEqual(2);
});

test('a server stops being ready', async () => {
  const statuses = await inChild(`
    const { serve } = require('./dist/serve/index.js');
    const { url, close } = await serve(modelPath('gpu/lookups'), { port: 0, load: { device, opLibraries }, log() {} });
    const statusOf = async (route, init) => (await fetch(url + '/v2/' + route, init)).status;
    const body = JSON.stringify({ inputs: [{ name: 'ids', datatype: 'INT64', shape: [1], data: [99] }] });
    const statuses = [
      await statusOf('health/ready'),
      await statusOf('models/lookups/infer', { method: 'POST', body }),
      await statusOf('health/ready'),
    ];
    await close();
    return statuses;`);
  expect(statuses).toEqual([200, 503, 503]);
});

// CUDA does not promise this.
test.runIf(isStandIn)('another device goes on', async () => {
  const codes = await inChild(`${CODE_OF}
    const [first, last] = [await open('lookups'), await open('lookups', { device: kind + ':${deviceCount - 1}' })];
    return [await codeOf(first.forward([99n])), await codeOf(last.forward([0n]))];`);
  expect(codes).toEqual([LOST, 'worked']);
});

test.runIf(isStandIn)("a model's copy on another device takes over", async () => {
  const codes = await inChild(`${CODE_OF}
    const model = await open('lookups', { device: undefined, devices: [device, kind + ':1'] });
    return [await codeOf(model.forward([99n])), await codeOf(model.forward([0n])), await codeOf(model.forward([0n]))];`);
  expect(codes).toEqual([LOST, 'worked', 'worked']);
});
