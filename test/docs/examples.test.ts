import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import * as api from '../../dist/index.js';
import { root, runNodeWith } from '../helpers/index.js';

const FENCED = /^ *```(\w*)\n([\s\S]*?)^ *```$/gm;

const read = (file: string) => readFileSync(resolve(root, file), 'utf8');
const proseOf = (file: string) => read(file).replace(FENCED, '');
const pages = ['.', 'docs', 'docs/internals', 'examples', 'models'].flatMap((folder) =>
  readdirSync(join(root, folder))
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name)),
);

/** As GitHub makes them from headings. */
function anchorsOf(file: string): string[] {
  return [...proseOf(file).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

describe.each(pages)('%s', (page) => {
  const examples = [...read(page).matchAll(FENCED)].filter(([, language]) => language === 'js');

  test.each(examples.map(([, , source], index) => [index + 1, source]))('example %i runs', async (_number, source) => {
    const { code, signal, stderr } = await runNodeWith(['--input-type=module', '-e', source]);
    expect({ code, signal }, stderr).toEqual({ code: 0, signal: null });
  });

  test('has no broken link', () => {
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
