// PyTorch's own samples of its operators and modules, and small transformers, each in a group with awkward neighbours.
import { describe, expect, test, vi } from 'vitest';
import { configure, loadSync, ops, Tensor, tensor } from '../../dist/index.js';
import { realPath } from '../../scripts/real.js';
import { expectSameOutcome, outcomeOf, sharedRuns } from '../batching/support.js';
import { pythonAnswers } from './support.js';

// With one thread no group is cut into bands that run side by side, so every neighbour is a real one.
configure({ threads: 1 });
vi.spyOn(process, 'emitWarning').mockImplementation(() => {});

const withData = (x, change) => tensor(x.data.map(change), x.shape, x.dtype);
const moved = (by) => (x) => withData(x, (_, at) => x.data[(at + by) % x.data.length]);
const withNaN = (x) => (x.dtype.startsWith('float') ? withData(x, (value, at) => (at % 3 ? value : Number.NaN)) : x);
const withIds = (id) => (x) => (x.dtype === 'int64' ? withData(x, (value, at) => (at ? value : id(x))) : moved(3)(x));
const doubled = (axis) => (x) => (x.shape.length > 0 ? ops.cat([x, moved(1)(x)], axis) : x);
const pastLargest = (x) => BigInt(Math.max(0, ...Array.from(x.data, Number)) + 1);

const GROUPS = [
  [moved(0), moved(1), withNaN, moved(2)],
  [withIds(pastLargest), moved(0), withIds(() => -1n), withIds(() => 100_000n), moved(1)],
  [moved(0), doubled(0), doubled(-1), (x) => withNaN(doubled(0)(x)), moved(1)],
];

function mapTensors(value, change) {
  if (Tensor.isTensor(value)) return change(value);
  return Array.isArray(value) ? value.map((each) => mapTensors(each, change)) : value;
}

/** Compares each request of each group with the same call alone, and returns the explanation. */
async function expectLawful(file, args, optimize, groups = GROUPS) {
  await using model = loadSync(realPath(`${file}.pt`), { device: 'cpu', optimize });
  for (const [which, changes] of groups.entries()) {
    const requests = changes.map((change) => mapTensors(args, change));
    const batcher = model.batcher({ maxDelayMs: 60_000, maxBatchSize: 10_000 });
    const grouped = requests.map((request, seed) => outcomeOf(batcher.run(request, { seed })));
    await batcher.close();
    for (const [seed, request] of requests.entries()) {
      const what = `${file}, optimize ${optimize}, group ${which}, request ${seed}`;
      expectSameOutcome(await grouped[seed], await outcomeOf(model.run(request, { seed })), what, 1e-4);
    }
  }
  return model.batcher().explain();
}

const sharesAnything = (explained) => sharedRuns(explained)[0] + sharedRuns(explained, 'Other operators')[0] > 0;

describe('op_db', () => {
  const operators = Object.entries(pythonAnswers('traced_ops'));
  const sharing = new Set();

  test.each(operators)('%s gives each request what it gets alone', async (name, files) => {
    for (const [file, args] of Object.entries(files)) {
      if (sharesAnything(await expectLawful(`traced_ops/${file}`, args, false))) sharing.add(name);
    }
  });

  test('and many of the operators were shared', () => expect(sharing.size).toBeGreaterThan(250));
});

describe.each([true, false])('with optimize: %s', (optimize) => {
  test.each(Object.entries(pythonAnswers('module_db')))(
    '%s gives each request what it gets alone',
    async (name, { args }) => {
      // A trace drops nn.LSTM's check of the input's width, and PyTorch's kernel then reads past its weights.
      const groups = /LSTM-.*traced/.test(name) ? GROUPS.slice(0, 2) : GROUPS;
      await expectLawful(`module_db/${name}`, args, optimize, groups);
    },
  );

  test.each(Object.entries(pythonAnswers('architectures')))(
    '%s does too, and shares its layers',
    async (name, { args }) => {
      const explained = await expectLawful(`architectures/${name}`, args, optimize, [[moved(0), moved(1), moved(2)]]);
      const [shared, all] = sharedRuns(explained);
      expect(shared / all, explained).toBeGreaterThan(0.9);
      await expectLawful(`architectures/${name}`, args, optimize);
    },
  );
});
