import fc from 'fast-check';
import { expect, test } from 'vitest';
import { exact, expectClose } from '../helpers/index.js';
import { checkPrograms, inputOf, programRuns, withBothForms } from './both-forms.js';
import { batchNorm, choices, convolution, programs, programsOf, sum } from './programs.js';
import { attempt, check } from './support.js';

test('the optimiser changes no answer of a random program', async () => {
  const passes = ['freezing', 'folding', 'sizes', 'idle-dropout', 'attention', 'formulas', 'elementwise'];
  const packing = ['linear-layers', 'convolutions', 'own-operators', 'planned-calls'];
  expect(await checkPrograms(programs)).toEqual(expect.arrayContaining([...passes, ...packing]));
});

test('a random program that is said to have no state answers the same whatever came before', async () => {
  const property = fc.asyncProperty(programs, (program) =>
    withBothForms(program, (_, model) => {
      const first = attempt(() => model.forwardSync(inputOf(program, 1)));
      if (model.stateful || first.error) return;
      attempt(() => model.forwardSync(inputOf(program, 2)));
      expectClose(model.forwardSync(inputOf(program, 1)), first.value, exact);
    }),
  );
  await check(property, programRuns);
});

test.each([
  ['any geometry', 30, { maxPadding: 11, maxKernel: 7, maxDilation: 6 }],
  ['a tiny image', 5, { maxPadding: 2, maxKernel: 5, maxDilation: 2 }],
])('a convolution of %s gives the plain answer', async (_, largestSide, limits) => {
  const odd = (p) => convolution(p, { ...limits, maxChannels: 40 });
  const layers = programsOf(
    fc.tuple(
      fc.integer({ min: 1, max: 2 }),
      fc.constantFrom(1, 2, 3, 8, 17, 32),
      ...[largestSide, largestSide].map((max) => fc.integer({ min: 1, max })),
    ),
    fc.tuple(fc.tuple(fc.constant(odd), choices), fc.tuple(fc.constantFrom(batchNorm, sum), choices)),
  );
  expect(await checkPrograms(layers)).toContain('convolutions');
});
