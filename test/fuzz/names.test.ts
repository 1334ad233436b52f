// Compares the indexes that look up input names with a linear search through every leaf.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { test } from 'vitest';
import { findPlace } from '../../dist/serve/binding/arguments.js';
import { InputNames } from '../../dist/serve/binding/input-names.js';
import { leavesOf, listedLeaves } from '../../dist/serve/binding/leaves.js';
import { startsWith } from '../../dist/values/schema/paths.js';
import { check } from './support.js';

const { type } = fc.letrec((tie) => ({
  type: fc.oneof(
    { maxDepth: 3 },
    fc.constant({ kind: 'tensor' }),
    fc.record({ kind: fc.constantFrom('list', 'optional'), element: tie('type') }),
    fc.record({ kind: fc.constant('tuple'), elements: fc.array(tie('type'), { minLength: 1, maxLength: 2 }) }),
    fc.record({ kind: fc.constant('dict'), key: fc.constant({ kind: 'str' }), value: tie('type') }),
  ),
}));
const step = fc.constantFrom('a', 'null', 0, 1);
const pathOf = (each) => fc.tuple(fc.constantFrom('x', 'y'), fc.array(each, { maxLength: 3 })).map((all) => all.flat());
const facts = fc.array(
  fc.record({
    steps: pathOf(fc.option(step, { freq: 4 })),
    value: fc.constantFrom({ dtype: 'int64' }, { dtype: 'bool' }, { example: true }, { keys: ['a', '0'] }),
  }),
  { maxLength: 8 },
);
const parameters = fc.tuple(type, type).map((types) => types.map((each, at) => ({ name: 'xy'[at], type: each })));
const isOpen = ({ steps }) => steps.includes(null);

test('a leaf has the last dtype that is declared for it, and a wildcard beside a key is not listed', () => {
  check(
    fc.property(parameters, facts, (roots, known) => {
      const leaves = leavesOf(roots, known);
      for (const { steps, datatype } of leaves) {
        const own = known.filter((each) => each.steps.length === steps.length && startsWith(steps, each.steps));
        assert.equal(datatype, own.findLast(({ value }) => value.dtype)?.value.dtype.toUpperCase());
      }
      const isCovered = (leaf) => leaves.some((other) => !isOpen(other) && startsWith(other.steps, leaf.steps));
      assert.deepEqual(
        listedLeaves(leaves),
        leaves.filter((leaf) => !isOpen(leaf) || !isCovered(leaf)),
      );
    }),
  );
});

test('a place is in the first leaf that holds it, and the others that are required are missing', () => {
  const outcomes = new Set();
  check(
    fc.property(parameters, facts, fc.array(pathOf(step), { maxLength: 8 }), (roots, known, paths) => {
      const signature = { parameters: roots };
      const [names, leaves] = [new InputNames(signature, known), leavesOf(roots, known)];
      const places = paths.flatMap((steps) => findPlace(signature, steps) ?? []);
      for (const place of places) {
        const isItsItems = ({ steps }) =>
          steps.length === place.steps.length + 1 && steps.at(-1) === null && startsWith(steps, place.steps);
        const expected = leaves.find((leaf) => startsWith(place.steps, leaf.steps) || isItsItems(leaf));
        assert.deepEqual(names.leafAt(place), expected);
        outcomes.add(expected === undefined);
      }
      const isMissing = (leaf) => !leaf.optional && !places.some(({ steps }) => startsWith(steps, leaf.steps));
      assert.deepEqual(
        names.missing(places),
        [...names.listed].flatMap(([name, leaf]) => (isMissing(leaf) ? [name] : [])),
      );
    }),
  );
  assert.equal(outcomes.size, 2);
});

test('a key named "null" does not pass its dtype to the keys that are not declared', () => {
  const features = { name: 'x', type: { kind: 'dict', key: { kind: 'str' }, value: { kind: 'tensor' } } };
  const leaves = leavesOf([features], [{ steps: ['x', 'null'], value: { dtype: 'int64' } }]);
  assert.deepEqual(
    leaves.map(({ steps, datatype }) => [steps[1], datatype]),
    [
      ['null', 'INT64'],
      [null, undefined],
    ],
  );
});
