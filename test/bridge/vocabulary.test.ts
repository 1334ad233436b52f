import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addon, IS_OPERATION } from '../../dist/bridge/addon.js';
import { MAX_INLINE_BYTES, Tag } from '../../dist/bridge/tags.js';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { DTYPES } from '../../dist/values/tensor/dtypes.js';
import { expectError, root } from '../helpers/index.js';

const { tags, dtypes, codes, maxInlineBytes } = addon().vocabulary();

test('both sides number tags and dtypes alike', () => {
  expect(Object.fromEntries(tags.map((name, number) => [name, number]))).toEqual(Tag);
  expect([dtypes, maxInlineBytes]).toEqual([DTYPES, MAX_INLINE_BYTES]);
});

test("the addon has every error code but the batcher's own", () => {
  const declared = readFileSync(join(root, 'dist/support/errors.d.ts'), 'utf8').match(/ERR_TORCH_\w+/g);
  expect(new Set([...codes, 'ERR_TORCH_QUEUE_FULL'])).toEqual(new Set(declared));
});

test('both sides have the same functions', () => {
  const natives = Object.entries(loadAddon().exports).filter(([, value]) => typeof value === 'function');
  expect(natives.map(([name]) => name).sort()).toEqual(Object.keys(IS_OPERATION).sort());
});

test.each(['share', 'release', 'devices', 'cudaCapability', 'setThreads'])(
  'a failure of %s is thrown',
  async (name) => {
    await expectError(() => addon()[name]({}), { code: 'ERR_TORCH_ARGUMENT' });
  },
);
