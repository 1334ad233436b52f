import { expect, test } from 'vitest';
import { Manifest } from '../../dist/formats/manifest/manifest.js';
import { expectError } from '../helpers/index.js';

const manifestOf = (contents: string) => new Manifest({ 'libtorch-node.json': Buffer.from(contents) });

test.each([
  ['{"version": 99}', 'of version 99'],
  ['{"version": 0}', 'no version'],
  ['[]', 'no version'],
  ['{', 'JSON'],
])('the manifest %s is refused by name', async (contents, message) => {
  await expectError(() => manifestOf(contents).get('labels'), {
    code: 'ERR_TORCH_MODEL_FILE',
    message: ['libtorch-node.json', message],
  });
});

test('a mistake in one section is named, and the others are still read', async () => {
  const manifest = manifestOf('{"version": 1, "labels": ["no", "yes"], "generation": {"topK": -1}, "mine": 1}');
  await expectError(() => manifest.get('generation'), { code: 'ERR_TORCH_MODEL_FILE', message: 'generation.topK' });
  expect(manifest.get('labels')).toEqual(['no', 'yes']);
  expect(manifest.get('text')).toBeUndefined();
});
