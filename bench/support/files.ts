import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { installedPackages } from '../../scripts/npm-packages.js';
import { python, runPython } from '../../scripts/python.js';

export const root = resolve(__dirname, '..', '..');
export const benchFolder = join(root, '.cache', 'bench');

/** Runs a script of bench/ that writes networks into a folder, unless it has run since it last changed. */
function exportOnce(script: string, folder: string): string {
  const sources = [script, 'networks.py', ...(script === 'architectures.py' ? ['plain_networks.py'] : [])].map((file) =>
    readFileSync(join(root, 'bench', file), 'utf8'),
  );
  const digest = createHash('sha256').update(sources.join()).digest('hex');
  const receipt = join(folder, 'exported');
  if (!existsSync(receipt) || readFileSync(receipt, 'utf8') !== digest) {
    runPython(`bench/${script}`, [folder]);
    writeFileSync(receipt, digest);
  }
  return folder;
}

/** The path of one of the files that bench/export.py writes, such as `mlp.pt`. They are exported when first needed. */
export const benchFile = (name: string): string => join(exportOnce('export.py', benchFolder), name);

/** The same for bench/architectures.py. */
export const architectureFile = (name: string): string =>
  join(exportOnce('architectures.py', join(benchFolder, 'architectures')), name);

/** The same for bench/decoders.py. */
export const decoderFile = (name: string): string =>
  join(exportOnce('decoders.py', join(benchFolder, 'decoders')), name);

/** The token ids that bench/paragraphs.py writes. */
export const corpusFile = (): string =>
  join(exportOnce('paragraphs.py', join(benchFolder, 'paragraphs')), 'paragraphs.json');

/** SmolLM2 for node-llama-cpp. */
export const ggufFile = (): string => join(exportOnce('gguf_model.py', join(benchFolder, 'gguf')), 'float32.gguf');

/** The same in one of llama.cpp's smaller types, such as Q4_0. */
export function quantizedGgufFile(type: string): string {
  const file = join(dirname(ggufFile()), `${type}.gguf`);
  if (!existsSync(file) || statSync(file).mtimeMs < statSync(ggufFile()).mtimeMs)
    execFileSync(join(dirname(python('llama-cpp')), 'llama-quantize'), [ggufFile(), file, type], { stdio: 'ignore' });
  return file;
}

const LLAMA_CPP_VERSION = '3.21.1';

/** The entry file of node-llama-cpp. */
export function llamaCppModule(): string {
  const names = ['node-llama-cpp', `@node-llama-cpp/${process.platform}-${process.arch}`];
  const packages = names.map((name) => `${name}@${LLAMA_CPP_VERSION}`);
  return join(installedPackages('llama-cpp', packages, ['--omit=optional']), 'node-llama-cpp', 'dist', 'index.js');
}
