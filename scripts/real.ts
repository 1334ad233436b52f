import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { runPython } from './python.js';

const root = resolve(__dirname, '..');

/** Where the exporters in models/real put `file`. */
export const realPath = (file: string): string => join(root, '.cache', 'real', file);

/** Runs models/real/NAME.py, unless it has run since it, or a module it imports from models/, last changed. */
export function exportReal(name: string): void {
  const script = `models/real/${name}.py`;
  const digest = createHash('sha256').update(sourcesOf(script).join('\n')).digest('hex');
  const receipt = realPath(`${name}.exported`);
  if (existsSync(receipt) && readFileSync(receipt, 'utf8') === digest) return;
  runPython(script);
  writeFileSync(receipt, digest);
}

function sourcesOf(script: string): string[] {
  const source = readFileSync(join(root, script), 'utf8');
  const imports = source.match(/(?<=^from )models\.[\w.]+/gm) ?? [];
  return [source, ...imports.flatMap((module) => sourcesOf(`${module.replaceAll('.', '/')}.py`))];
}
