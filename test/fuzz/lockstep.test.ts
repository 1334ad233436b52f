import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { loadSync } from '../../dist/index.js';
import { expectSameOutcome, outcomeOf, sharedRuns } from '../batching/support.js';
import { inputOf, programRuns } from './both-forms.js';
import { groupPrograms, groups, statefulPrograms } from './group-programs.js';
import { programs } from './programs.js';
import { check } from './support.js';

// The programs are written without an eval().
vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
const TOGETHER = { maxDelayMs: 60_000, maxBatchSize: 64 };

/** Sends each round of inputs as one group, each input with a seed, and compares with the same calls made alone. */
async function compare(file, optimize, rounds, totals) {
  const model = loadSync(file, { device: 'cpu', optimize });
  const count = Math.max(...rounds.map(({ length }) => length));
  const streams = Array.from({ length: count }, () => model.stateful && { alone: model.sequence() });
  const batcher = model.batcher({ maxBatchSize: 64 });
  for (const stream of streams) if (stream) stream.grouped = model.sequence({ batcher });
  for (const inputs of rounds) {
    const own = model.batcher(TOGETHER);
    const run = (caller, x, seed) => outcomeOf(caller.run([x], { seed }));
    const grouped = inputs.map((x, index) => run(streams[index].grouped ?? own, x, index));
    await own.close();
    for (const [index, x] of inputs.entries()) {
      expectSameOutcome(await grouped[index], await run(streams[index].alone ?? model, x, index), `request ${index}`);
    }
  }
  const [shared, all] = sharedRuns(batcher.explain());
  totals.shared += shared;
  totals.all += all;
  await model.dispose();
}

async function checkGroups(programArbitrary, roundsOf) {
  const totals = { shared: 0, all: 0 };
  const property = fc.asyncProperty(
    programArbitrary,
    fc.boolean(),
    fc.array(groups, { minLength: 3, maxLength: 3 }),
    (program, optimize, rounds) => compare(program.file, optimize, roundsOf(rounds, program), totals),
  );
  await check(property, programRuns);
  // A batcher that shared nothing would give the right answers too.
  expect(totals.shared / totals.all).toBeGreaterThan(0.4);
}

test('each request of a random program gets its own answer or error, beside NaN, bad indices and other shapes', () =>
  checkGroups(groupPrograms, (rounds) => rounds));

test('so does each sequence of a random program with state', () => checkGroups(statefulPrograms, (rounds) => rounds));

test("so does each request of the optimiser's random programs, which have every kernel of ours", () =>
  checkGroups(programs, (rounds, program) =>
    rounds.map((_, round) =>
      [1, 2, 3, 4].map((seed) => {
        const x = inputOf(program, seed + round);
        if (seed === round + 2) x.data[0] = Number.NaN;
        return x;
      }),
    ),
  ));
