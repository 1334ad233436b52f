import { expect, test } from 'vitest';
import { onFake } from './journal.js';

test.each([true, false])(
  'a call waits once, though its trace computes with sizes, with optimize: %s',
  async (optimize) => {
    const counts = await onFake(`
    const model = await open('halves', { optimize: ${optimize} });
    await model.forward([[1, 2, 3, 4]]);
    return tally(await during(() => model.forward([[1, 2, 3, 4]])));`);
    expect(counts).toEqual({ upload: 1, kernel: 1, download: 1, wait: 1 });
  },
);

test('a model copies a device tensor only if it may write to it', async () => {
  const copies = await onFake(`
    const [tools, x] = [await open('tools'), await torch.tensor([[1, 2]]).to({ device })];
    const count = async (name) => tally(await during(() => tools.method(name).call(x))).copy ?? 0;
    return [await count('row_sums'), await count('overwrite')];`);
  expect(copies).toEqual([0, 1]);
});

test('a large input goes straight into pinned memory that the event loop did not have to ask for', async () => {
  const { events, copiedAgain } = await onFake(`
    const sums = (await open('tools')).method('row_sums');
    const x = torch.ops.zeros([1, 2 ** 24]);
    await sums.call(x);
    torch.releaseCachedMemory();
    await sums.call(x);
    fs.writeFileSync('/proc/self/clear_refs', '5');
    const peak = () => Number(/VmHWM:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status', 'latin1'))[1]) * 1024;
    const before = peak();
    // Three at once have one block to share, so that the others are seen to need memory of their own.
    const events = await during(() => sums.call(x));
    const alone = peak() - before;
    await Promise.all([1, 2, 3].map(() => sums.call(x)));
    return { events, copiedAgain: [alone, peak() - before].map((grown) => grown > 2 ** 25) };`);
  expect(copiedAgain).toEqual([false, true]);
  expect(events.filter(({ thread, event }) => thread === 'main' || event === 'pin')).toEqual([]);
});

test("a fork in an object's method keeps to its caller's stream", async () => {
  const streams = await onFake(`
    const forker = await (await open('copies')).method('forker').call([1, 2]);
    const events = await during(() => forker.twice());
    return events.filter(({ event }) => event === 'kernel' || event === 'wait').map(({ detail }) => detail[0]);`);
  expect(streams.length).toBeGreaterThan(1);
  expect(new Set(streams).size).toBe(1);
  expect(streams[0]).not.toBe('0');
});

test.each([true, false])('cuDNN finds the weights of a recurrent layer flat, with optimize: %s', async (optimize) => {
  const { counts, warnings } = await onFake(
    `const model = await open('recurrent', { optimize: ${optimize} });
    const call = () => model.forward(torch.ops.zeros([4, 1, 3]));
    await call();
    const events = await during(call);
    return { warnings, counts: [tally(events).copy ?? 0, events.filter(({ detail }) => detail[1] === 'cudnnRNNForward').length] };`,
    { CUDNN: 1 },
  );
  expect({ counts, warnings }).toEqual({ counts: [0, 1], warnings: [] });
});

test('eight busy models on one GPU leave threads for another', async () => {
  const order = await onFake(`
    const busy = await Promise.all(Array.from({ length: 8 }, () => open('tools')));
    const other = await open('tools', { device: 'cuda:1' });
    const [order, controller] = [[], new AbortController()];
    const endless = busy.map((each) => each.method('count_up').run([[], 2 ** 40], { signal: controller.signal }).catch(() => order.push('busy')));
    await other.method('echo').call([1]);
    order.push('other');
    controller.abort();
    await Promise.all(endless);
    return order;`);
  expect(order).toEqual(['other', ...Array(8).fill('busy')]);
});

test.each([0, 1, 2, 3, 5, 8, 12, 20, -1])(
  'a fault that shows %i calls late is a lost device, though the model holds pinned memory',
  async (lag) => {
    const codes = await onFake(
      `const method = (await open('lookups')).method('holding_pinned');
    const codeOf = (call) => call.then(() => 'worked', ({ code }) => code);
    const codes = [await codeOf(method.call([1n])), await codeOf(method.call([1n]))];
    torch.releaseCachedMemory();
    return codes;`,
      { FAULTY_KERNEL: 'indexSelect', FAULT_LAG: lag },
    );
    expect(codes).toEqual(['ERR_TORCH_DEVICE_LOST', 'ERR_TORCH_DEVICE_LOST']);
  },
);
