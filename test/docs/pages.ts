import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { root } from '../helpers/index.js';

export const CODE_BLOCK = /^ *```(\w*)\n([\s\S]*?)^ *```$/gm;

export const read = (file: string) => readFileSync(resolve(root, file), 'utf8');

/** The manual's pages, as paths from the repository root. */
export const pages = ['.', 'docs', 'docs/internals', 'examples', 'models'].flatMap((folder) =>
  readdirSync(join(root, folder))
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name)),
);
