import { expect, test } from 'vitest';
import { exportReal, realPath } from '../../scripts/real.js';
import { onFake } from './journal.js';

const COPIES = `
  const model = await open('copies', { cudaGraphs: true });
  const call = async (value, rows = 1) => (await model.forward({ a: Array(rows).fill(value), b: [0] }, true))[0].data[0];`;

test.each([
  ['gpu/mlp', '[[1, 2, 3, 4]]'],
  ['gpu/halves', '[[1, 2, 3, 4]]'],
  ['gpu/image', 'torch.ops.zeros([2, 3, 5, 5])'],
])('a steady call of %s is one launch and one wait', async (name, input) => {
  const outcome = await onFake(`
    const model = await torch.load(modelPath('${name}'), { device, cudaGraphs: true });
    const call = () => model.forward(${input});
    await repeat(5, call);
    return [tally(await during(call)), warnings];`);
  expect(outcome).toEqual([{ upload: 1, copy: 1, replay: 1, download: 1, wait: 1 }, []]);
});

test('a replay that answers otherwise is never believed', async () => {
  const { answers, warnings, counts } = await onFake(
    `${COPIES}
    const answers = [];
    await repeat(7, async (turn) => answers.push(await call(turn + 1)));
    return { answers, warnings, counts: tally(journal()) };`,
    { REPLAYS_NO_COPIES: 1 },
  );
  expect(answers).toEqual([1, 2, 3, 4, 5, 6, 7]);
  expect(warnings).toEqual([expect.stringContaining('another answer in its first replay')]);
  expect(counts).toMatchObject({ replay: 1, discard: 1 });
});

test('a capture that fails costs no answer', async () => {
  const { answers, warnings } = await onFake(
    `${COPIES}
    const answers = [];
    await repeat(5, async (turn) => answers.push(await call(turn + 1)));
    torch.releaseCachedMemory();
    return { answers, warnings };`,
    { FAILS_CAPTURES: 1 },
  );
  expect(answers).toEqual([1, 2, 3, 4, 5]);
  expect(warnings).toEqual([expect.stringContaining('could not be captured')]);
});

test('what would spoil a capture is never tried', async () => {
  const counts = await onFake(`${COPIES}
    for (const name of ['by_element', 'hasty', 'noisy']) await repeat(5, () => model.method(name).call([1, 2]));
    await repeat(5, () => model.method('by_mask').call([1, 2], [false, false]));
    return tally(journal());`);
  expect([counts.capture, counts.kernel > 0]).toEqual([undefined, true]);
});

test('the graphs are bounded, and a stale one makes way', async () => {
  const { many, later, warnings } = await onFake(`${COPIES}
    const many = tally(await during(() => repeat(40, (turn) => repeat(3, () => call(1, turn + 1)))));
    return { many, later: tally(await during(() => repeat(1000, () => call(1, 40)))), warnings };`);
  expect([many.captured, later.captured, later.discard]).toEqual([32, 1, 1]);
  expect(warnings).toEqual([expect.stringContaining('graphs for 32 shapes')]);
});

test('a graph keeps its workspace when the cache is released, and gives it back with the model', async () => {
  const reserved = await onFake(`
    const model = await open('mlp', { cudaGraphs: true });
    for (const rows of [2, 3, 4]) await repeat(5, () => model.forward(torch.ops.zeros([rows, 4])));
    torch.releaseCachedMemory();
    const kept = mebibytes();
    await model.dispose();
    torch.releaseCachedMemory();
    return [kept, mebibytes()];`);
  // The three graphs share one workspace of 32 MiB.
  expect([Math.floor(reserved[0] / 32), reserved[1]]).toEqual([1, 0]);
});

test('a steady call of MiniLM is one launch and one wait', async () => {
  exportReal('minilm');
  const outcome = await onFake(`
    const model = await torch.load(${JSON.stringify(realPath('minilm.pt'))}, { device, cudaGraphs: true });
    const call = () => model.forward({ input_ids: [Array(32).fill(2000)], attention_mask: [Array(32).fill(1)] });
    await repeat(5, call);
    const { replay, kernel = 0, wait } = tally(await during(call));
    return { replay, kernel, wait, warnings };`);
  expect(outcome).toEqual({ replay: 1, kernel: 0, wait: 1, warnings: [] });
});
