import { join } from 'node:path';
import { root } from '../helpers/index.js';
import { start } from '../install/machine.js';

export const main = join(root, 'dist', 'cli', 'main.js');

export function cli(args: string[], options = {}) {
  return start(process.execPath, [main, ...args], options).ended;
}

export function jsonLines(text: string) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
