import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { exact, expectClose } from '../support/index.js';
import { batchNorm, choices, convolution, noise, programs, programsOf, sum } from './programs.js';
import { attempt, check, runs } from './support.js';

/** A program costs far more than a value does. */
const programRuns = Math.min(runs * 2, 30_000);

const inputOf = ({ input }, seed) =>
  tensor(
    noise(
      input.reduce((a, b) => a * b),
      seed,
    ),
    input,
  );
const largest = (results) =>
  results.reduce((most, { data }) => data.reduce((a, b) => Math.max(a, Math.abs(Number(b))), most), 1);

async function withBothForms(program, use) {
  const models = [true, false].map((optimize) => loadSync(program.file, { device: 'cpu', optimize }));
  try {
    use(...models);
  } finally {
    await Promise.all(models.map((model) => model.dispose()));
  }
}

function expectSameAnswers(program, optimised, plain) {
  for (const seed of [1, 2, 3, 1]) {
    const expected = attempt(() => plain.forwardSync(inputOf(program, seed)));
    // The one way in which a program can be invalid: whether a view is possible depends on strides.
    fc.pre(!expected.error?.message.includes('view size is not compatible'));
    if (expected.error) throw expected.error;
    expectClose(optimised.forwardSync(inputOf(program, seed)), expected.value, {
      atol: 1e-5 * largest(expected.value),
      rtol: 0,
    });
  }
  expect(
    optimised
      .method('forward')
      .passes()
      .filter(({ failure }) => failure),
  ).toEqual([]);
}

test('the optimiser changes no answer of a random program', async () => {
  const changed = new Set();
  const property = fc.asyncProperty(programs, (program) =>
    withBothForms(program, (optimised, plain) => {
      expectSameAnswers(program, optimised, plain);
      for (const { name, changes } of optimised.method('forward').passes()) if (changes > 0) changed.add(name);
    }),
  );
  await check(property, programRuns);
  const packing = process.arch === 'x64' ? ['linear-layers', 'convolutions', 'channels-last'] : [];
  expect([...changed]).toEqual(
    expect.arrayContaining(['freezing', 'folding', 'idle-dropout', 'scalar-arithmetic', ...packing]),
  );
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
  const property = fc.asyncProperty(layers, (program) =>
    withBothForms(program, (optimised, plain) => expectSameAnswers(program, optimised, plain)),
  );
  await check(property, programRuns);
});
