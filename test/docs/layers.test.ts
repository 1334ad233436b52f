import { expect, test } from 'vitest';
import { findLayerProblems } from '../../scripts/layers.js';

const problems = (files: Record<string, string>) => findLayerProblems(new Map(Object.entries(files)));

test.each([
  ['an upward import', { 'lib/support/a.ts': "import type { B } from '../model/b.js';" }, /higher layer/],
  ['an upward include', { 'native/engine/ir/a.cc': '#include "engine/passes/b.h"' }, /higher layer/],
  ['Node-API in the engine', { 'native/engine/base/a.h': '#include <napi.h>' }, /Node-API/],
  ['a file outside every layer', { 'native/engine/a.cc': '' }, /in no layer/],
  ['an import cycle', { 'lib/model/a.ts': "import './b.js';", 'lib/model/b.ts': "require('./a.js')" }, /circle/],
])('the linter finds %s', (_, files, message) => expect(problems(files)).toEqual([expect.stringMatching(message)]));

test('a downward import is fine', () => {
  expect(problems({ 'lib/model/a.ts': "import { b } from '../support/b.js';", 'lib/support/b.ts': '' })).toEqual([]);
});
