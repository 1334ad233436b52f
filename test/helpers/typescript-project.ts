import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { root } from './paths.js';
import { runNodeWith } from './process.js';

/** A user's project in a new folder, with this package and `packages` installed. The caller removes the folder. */
export function createProject(packages: string[] = []): string {
  const project = mkdtempSync(join(tmpdir(), 'libtorch-node-test-'));
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(root, join(project, 'node_modules', 'libtorch-node'));
  for (const name of ['@types', ...packages]) {
    symlinkSync(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
  return project;
}

/** Compiles each TypeScript file of the project in strict mode. The compiler prints its errors to `stdout`. */
export function compileProject(project: string, options = {}) {
  const compilerOptions = { strict: true, module: 'node16', target: 'es2022', types: ['node'], ...options };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  return runNodeWith([join(root, 'node_modules', '.bin', 'tsc'), '-p', project]);
}
