import { expect, test } from 'vitest';
import { exportReal, realPath } from '../../scripts/real.js';
import { onFake } from './journal.js';

/** Code that gives the events of a steady group of each size. `request` is an expression in `index`. */
const steadyGroups = (sizes, request) => `
  const counts = [];
  for (const length of ${JSON.stringify(sizes)}) {
    const group = () => model.batch(Array.from({ length }, (_, index) => [${request}]));
    await repeat(5, group);
    counts.push(tally(await during(group)));
  }
  return { counts, warnings };`;

const text = (length) => `{ input_ids: [Array(${length}).fill(2000)], attention_mask: [Array(${length}).fill(1)] }`;

function withMiniLm(body, options = {}) {
  exportReal('minilm');
  const file = JSON.stringify(realPath('minilm.pt'));
  return onFake(`const model = await torch.load(${file}, { device, ...${JSON.stringify(options)} }); ${body}`);
}

const MODELS = [
  ['gpu/mlp', '[[index, 2, 3, 4]]'],
  ['gpu/halves', '[[index, 2, 3, 4]]'],
  ['batching/encoder', 'torch.ops.zeros([1, 4, 8]), torch.tensor([[false, false, false, false]])'],
];

test.each(MODELS.slice(0, 2))(
  'the launches and transfers for a group of %s do not grow with its size',
  async (name, request) => {
    const { counts } = await onFake(`
    const model = await torch.load(modelPath('${name}'), { device });
    ${steadyGroups([4, 16, 32], request)}`);
    expect(counts[0]).toMatchObject({ upload: 1, download: 1, kernel: expect.any(Number) });
    expect(counts.slice(1)).toEqual([counts[0], counts[0]]);
  },
);

test('nor do those of MiniLM, for texts of one length', async () => {
  const { counts } = await withMiniLm(steadyGroups([4, 16, 32], text(12)));
  expect(counts[0]).toMatchObject({ upload: 2, download: 1, kernel: expect.any(Number) });
  expect(counts.slice(1)).toEqual([counts[0], counts[0]]);
});

test('for texts of unlike lengths, MiniLM runs only attention apart', async () => {
  const explained = await withMiniLm(`
    return model.explainBatching(Array.from({ length: 8 }, (_, index) => [${text('5 + index')}]));`);
  const apart = explained
    .split('Ran apart:\n')[1]
    .split('\n')
    .map((line) => line.trim().split(' ')[0]);
  expect(apart, explained).toEqual([]);
});

test('a recurring group is one launch and one wait', async () => {
  const { counts, warnings } = await withMiniLm(steadyGroups([4, 16], text(12)), { cudaGraphs: true });
  expect(warnings).toEqual([]);
  for (const { replay, wait } of counts) expect({ replay, wait }).toEqual({ replay: 1, wait: 1 });
  expect(counts[1]).toEqual(counts[0]);
});
