import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { python, runPython } from './python.js';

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

/** The file that the `export` command makes of a model, made again whenever the exporter changes. */
export function exportedFile(name: string, environment = 'cpu', quantize?: 'int8' | 'int4'): string {
  const folder = join(root, 'python', 'exporter');
  const sources = readdirSync(folder).flatMap((file) => (file.endsWith('.py') ? readFileSync(join(folder, file)) : []));
  const digest = createHash('sha256').update(Buffer.concat(sources)).digest('hex');
  const file = realPath(`${basename(name)}${quantize ? `-${quantize}` : ''}.pt2`);
  if (existsSync(file) && existsSync(`${file}.exported`) && readFileSync(`${file}.exported`, 'utf8') === digest)
    return file;
  const command = [
    join(root, 'dist', 'cli', 'main.js'),
    'export',
    name,
    '--out',
    file,
    '--python',
    python(environment),
    ...(quantize ? ['--quantize', quantize] : []),
  ];
  execFileSync(process.execPath, command, { stdio: ['ignore', 2, 2] });
  writeFileSync(`${file}.exported`, digest);
  return file;
}
