import { join } from 'node:path';
import { expect } from 'vitest';
import { modelPath, readAnswers } from '../helpers/index.js';
import { start, writeFiles } from './machine.js';

/** Runs a program that must succeed, and returns its standard output. */
export async function succeed(command: string, args: string[], options): Promise<string> {
  const { code, stdout, stderr } = await start(command, args, options).ended;
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

/** The environment of a user's shell: without what `npm test` and this checkout's settings add. */
export function userEnvironment(variables = {}) {
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(npm_|LIBTORCH(?!_NODE_INDEX)|INIT_CWD|NODE_PATH)/.test(name),
  );
  return { ...Object.fromEntries(kept), ...variables };
}

const scripts = (body: string) => ({
  'required.cjs': `const { load } = require('libtorch-node');\n${body}`,
  'imported.mjs': `import { load } from 'libtorch-node';\n${body}`,
});

/** Runs a model by `require` and by `import` in a project that has installed the package. */
export function runBothWays(cwd: string, env) {
  const [{ args, result }] = Object.values(readAnswers('values/splitter'));
  const files = scripts(`load(${JSON.stringify(modelPath('values/splitter'))})
    .then((model) => model.forward(...${JSON.stringify(args)}))
    .then((result) => console.log(JSON.stringify(result)), (error) => console.log(error.code, error.message));`);
  writeFiles(cwd, files);
  const outputs = Object.keys(files).map((file) => succeed(process.execPath, [join(cwd, file)], { cwd, env }));
  return { outputs: Promise.all(outputs), expected: Array(2).fill(`${JSON.stringify(result)}\n`) };
}

export async function expectModelRuns(cwd: string, env): Promise<void> {
  const { outputs, expected } = runBothWays(cwd, env);
  expect(await outputs).toEqual(expected);
}

export async function expectToldToInstall(cwd: string, env): Promise<void> {
  for (const output of await runBothWays(cwd, env).outputs) {
    expect(output).toMatch(/^ERR_TORCH_RUNTIME .*npx libtorch-node install\n$/);
  }
}
