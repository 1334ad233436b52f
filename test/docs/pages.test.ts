import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import * as api from '../../dist/index.js';
import { root } from '../helpers/index.js';
import { CODE_BLOCK, pages, read } from './pages.js';

const proseOf = (file: string) => read(file).replace(CODE_BLOCK, '');

/** The anchors that GitHub makes from a page's headings. */
function anchorsOf(file: string): string[] {
  return [...proseOf(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

test.each(pages)('%s has no broken link', (page) => {
  const links = [
    ...proseOf(page)
      .replace(/`[^`]*`/g, '')
      .matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)/g),
  ];
  const broken = links.filter(([, path, anchor]) => {
    const target = resolve(root, path ? join(dirname(page), path) : page);
    return !existsSync(target) || (anchor && target.endsWith('.md') && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the API page names every export', () => {
  const page = read('docs/api.md');
  expect(Object.keys(api).filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});

test('the errors page lists exactly the codes and warnings that the source has', () => {
  const codesIn = (text: string, pattern: RegExp) => new Set([...text.matchAll(pattern)].map(([, code]) => code));
  const sources = readdirSync(join(root, 'lib'), { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.ts'),
  );
  const source = [...sources.map((file) => read(join('lib', file))), read('native/engine/base/warnings.h')].join('\n');
  expect(codesIn(read('docs/errors.md'), /^\| `(\w*TORCH_\w+)`/gm)).toEqual(
    codesIn(source, /(?:code:|\||=) ['"]((?:ERR_)?TORCH_\w+)['"]/g),
  );
});
