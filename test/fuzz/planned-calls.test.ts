// A recording must answer as the interpreter does, whatever the values of the calls that it was not made from.
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { loadSync } from '../../dist/index.js';
import { expectSameOutcome, outcomeOf } from '../batching/support.js';
import { programRuns, withBothForms } from './both-forms.js';
import { groupPrograms, groups } from './group-programs.js';
import { check } from './support.js';

// The programs are written without an eval().
vi.spyOn(process, 'emitWarning').mockImplementation(() => {});

test('a random program that branches on its data, writes and fails has the very same outcome in a planned call', async () => {
  let [planned, all] = [0, 0];
  const property = fc.asyncProperty(groupPrograms, groups, (program, inputs) =>
    withBothForms(program, async (optimised, plain) => {
      // A model's first call always runs in the interpreter.
      const first = [];
      for (const [seed, x] of inputs.entries()) {
        await using fresh = loadSync(program.file, { device: 'cpu' });
        first.push(await outcomeOf(fresh.run([x], { seed })));
        const unoptimised = await outcomeOf(plain.run([x], { seed }));
        if (unoptimised.value) expectSameOutcome(first[seed], unoptimised);
      }
      for (let round = 0; round < 4; round++) {
        for (const [seed, x] of inputs.entries())
          expectSameOutcome(await outcomeOf(optimised.run([x], { seed })), first[seed], `call ${seed}`, 0);
      }
      const passes = optimised.method('forward').passes();
      planned += Number(passes.some(({ name, changes }) => name === 'planned-calls' && changes > 0));
      all++;
    }),
  );
  await check(property, Math.ceil(programRuns / 2));
  // A method that is never planned would give the right answers too.
  expect(planned / all).toBeGreaterThan(0.25);
});
