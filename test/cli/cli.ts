import { join } from 'node:path';
import { start } from '../install/machine.js';
import { root } from '../support/index.js';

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
