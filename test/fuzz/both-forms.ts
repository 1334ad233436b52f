// Runs a random program with and without the optimiser.
import fc from 'fast-check';
import { expect } from 'vitest';
import { loadSync, tensor } from '../../dist/index.js';
import { expectClose } from '../helpers/index.js';
import { noise } from './programs.js';
import { attempt, check, runs } from './support.js';

/** A program costs far more than a value does. */
export const programRuns = Math.min(runs * 2, 30_000);

export const inputOf = ({ input }, seed) =>
  tensor(
    noise(
      input.reduce((a, b) => a * b),
      seed,
    ),
    input,
  );
const largest = (results) =>
  results.reduce((most, { data }) => data.reduce((a, b) => Math.max(a, Math.abs(Number(b))), most), 1);

export async function withBothForms(program, use) {
  const models = [true, false].map((optimize) => loadSync(program.file, { device: 'cpu', optimize }));
  try {
    use(...models);
  } finally {
    await Promise.all(models.map((model) => model.dispose()));
  }
}

export function expectSameAnswers(program, optimised, plain) {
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

/** Resolves to the passes that changed some program, and the kinds of node of our own that were run. */
export async function checkPrograms(programs, count = programRuns): Promise<string[]> {
  const seen = new Set<string>();
  const property = fc.asyncProperty(programs, (program) =>
    withBothForms(program, (optimised, plain) => {
      expectSameAnswers(program, optimised, plain);
      const method = optimised.method('forward');
      for (const { name, changes } of method.passes()) if (changes > 0) seen.add(name);
      for (const [, steps] of method.listing().matchAll(/libtorch_node::\w+\[name="([^"]*)"/g)) seen.add(steps);
    }),
  );
  await check(property, count);
  return [...seen];
}
