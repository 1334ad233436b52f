import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../support/index.js';
import { publicDeclarations } from './declarations.js';

const current = publicDeclarations(join(root, 'dist'));
const paragraphs = (text: string) =>
  text
    .trim()
    .split('\n\n')
    .map((paragraph) => paragraph.split('\n'));

test('the public types are the recorded ones (after a change that is meant, run vitest with -u)', async () => {
  await expect(current).toMatchFileSnapshot('api.txt');
});

test('every declaration of the release is still there, with all its members', () => {
  const now = new Map(paragraphs(current).map((lines) => [lines[0], lines]));
  const released = paragraphs(readFileSync(join(__dirname, 'released', 'api.txt'), 'utf8'));
  expect(released.length).toBeGreaterThan(50);
  for (const lines of released) expect(now.get(lines[0]), lines[0]).toEqual(expect.arrayContaining(lines));
});
