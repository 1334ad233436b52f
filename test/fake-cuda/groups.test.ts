import { expect, test } from 'vitest';
import { exportReal, realPath } from '../../scripts/real.js';
import { onFake } from './journal.js';

/** Code that gives the events of a steady group of each size. `request` is an expression in `index`. */
const steadyGroups = (sizes, request) => `
  const counts = [];
  for (const length of ${JSON.stringify(sizes)}) {
    const group = () => model.batch(Array.from({ length }, (_, index) => [${request}]));
    await repeat(5, group);
    // Pinned memory is cached, and asked for whenever a thread first needs a block.
    counts.push(tally((await during(group)).filter(({ event }) => event !== 'pin')));
  }
  return { counts, warnings, explained: model.batcher().explain() };`;

const text = (length) => `{ input_ids: [Array(${length}).fill(2000)], attention_mask: [Array(${length}).fill(1)] }`;

function withMiniLm(body, options = {}) {
  exportReal('minilm');
  const file = JSON.stringify(realPath('minilm.pt'));
  return onFake(`const model = await torch.load(${file}, { device, ...${JSON.stringify(options)} }); ${body}`);
}

test.each(['gpu/mlp', 'gpu/halves'])(
  'the launches and transfers for a group of %s do not grow with its size',
  async (name) => {
    const { counts } = await onFake(`
    const model = await torch.load(modelPath('${name}'), { device });
    ${steadyGroups([4, 16, 32], '[[index, 2, 3, 4]]')}`);
    expect(counts[0]).toMatchObject({ upload: 1, download: 1, kernel: expect.any(Number) });
    expect(counts.slice(1)).toEqual([counts[0], counts[0]]);
  },
);

test.each([
  ['of one length', '2'],
  ['of unlike lengths', '1 + index'],
])('nor do those for bags %s', async (_, length) => {
  const { counts } = await onFake(`
    const model = (await torch.load(modelPath('batching/signatures'), { device })).method('bags');
    ${steadyGroups([4, 16], `Array(${length}).fill(1n), [0n]`)}`);
  expect(counts[0].kernel).toBeGreaterThan(0);
  expect(counts[1]).toEqual(counts[0]);
});

test('nor do those of MiniLM, for texts of one length', async () => {
  const { counts } = await withMiniLm(steadyGroups([4, 16, 32], text(12)));
  expect(counts[0]).toMatchObject({ upload: 2, download: 1, kernel: expect.any(Number) });
  expect(counts.slice(1)).toEqual([counts[0], counts[0]]);
});

test("for texts of unlike lengths, only the launches of MiniLM's attention and its mask grow", async () => {
  const { counts, explained } = await withMiniLm(steadyGroups([1, 4, 8], text('5 + index')));
  const [lone, few, many] = counts;
  const apart = [...explained.matchAll(/^ {2}aten::(\w+) at .*: /gm)].map(([, name]) => name);
  expect(apart.sort()).toEqual(['__and__', 'arange', 'index', 'scaled_dot_product_attention']);
  expect({ ...many, kernel: 0 }).toEqual({ ...few, kernel: 0 });
  expect((many.kernel - few.kernel) / 4).toBeLessThan(lone.kernel / 2);
});

test('a recurring group is one launch and one wait', async () => {
  const { counts, warnings } = await withMiniLm(steadyGroups([4, 16], text(12)), { cudaGraphs: true });
  expect(warnings).toEqual([]);
  for (const { replay, wait } of counts) expect({ replay, wait }).toEqual({ replay: 1, wait: 1 });
  expect(counts[1]).toEqual(counts[0]);
});
