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

export async function withBothForms(program, use) {
  const models = [true, false].map((optimize) => loadSync(program.file, { device: 'cpu', optimize }));
  try {
    await use(...models);
  } finally {
    await Promise.all(models.map((model) => model.dispose()));
  }
}

const largestFinite = (results) =>
  results.reduce((most, { data }) => data.reduce((a, b) => Math.max(a, Math.abs(Number(b)) % Infinity || 0), most), 1);

/** The third call is recorded, and those after it are replayed. Each of `oddities` is put into one more input. */
export function expectSameAnswers(program, optimised, plain, oddities = []) {
  for (const [seed, odd] of [[1], [2], [3], [1], ...oddities.map((each, index) => [4 + index, each])]) {
    const input = () => {
      const x = inputOf(program, seed);
      if (odd !== undefined) x.data[(seed * 7919) % x.data.length] = odd;
      return x;
    };
    const expected = attempt(() => plain.forwardSync(input()));
    // The one way in which a program can be invalid: whether a view is possible depends on strides.
    fc.pre(!expected.error?.message.includes('view size is not compatible'));
    if (expected.error) throw expected.error;
    expectClose(optimised.forwardSync(input()), expected.value, {
      atol: 1e-5 * Math.max(largestFinite(expected.value), Math.abs(odd) || 0),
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
export async function checkPrograms(programs, count = programRuns, oddities = []): Promise<string[]> {
  const seen = new Set<string>();
  const property = fc.asyncProperty(programs, (program) =>
    withBothForms(program, (optimised, plain) => {
      expectSameAnswers(program, optimised, plain, oddities);
      const method = optimised.method('forward');
      for (const { name, changes } of method.passes()) if (changes > 0) seen.add(name);
      for (const [, steps] of method.listing().matchAll(/libtorch_node::\w+\[name="([^"]*)"/g)) seen.add(steps);
      for (const [, name] of method.listing().matchAll(/aten::(\w+)\[own=/g)) seen.add(name);
    }),
  );
  await check(property, count);
  return [...seen];
}
