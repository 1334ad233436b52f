import { cpSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { python } from '../../scripts/python.js';
import { needsBeyondWheels } from '../../scripts/system-needs.js';
import { answers } from '../generate/support.js';
import { modelPath, root, temporaryFolder } from '../helpers/index.js';
import { start, writeFiles } from '../install/machine.js';

const [{ prompt, tokens, text }] = answers.texts;

/** An awaited call, a synchronous one, and a generation, which takes threads, native tensors and the optional packages. */
const program = `
  import { load } from 'libtorch-node';
  import { generator } from 'libtorch-node/generate';
  const splitter = await load(${JSON.stringify(modelPath('values/splitter'))});
  const lm = generator(await load(${JSON.stringify(modelPath('generate/llama.pt2'))}));
  let made = '';
  for await (const { text } of lm.generate(${JSON.stringify(prompt)}, { maxTokens: ${tokens.length} })) made += text;
  console.log(JSON.stringify([await splitter.forward(['a b']), splitter.forwardSync(['c']), made]));`;

async function expectToRun(command: string, args: string[]): Promise<void> {
  const app = writeFiles(temporaryFolder(), {
    'smoke.mjs': program,
    'package.json': '{"dependencies": {"libtorch-node": "*"}}',
  });
  // Deno treats a package as npm's only inside node_modules.
  const installed = join(app, 'node_modules', 'libtorch-node');
  for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(installed, name), { recursive: true });
  for (const name of ['build', 'node_modules']) symlinkSync(join(root, name), join(installed, name));
  const { code, stdout, stderr } = await start(command, [...args, 'smoke.mjs'], { cwd: app }).ended;
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toEqual([['a', 'b'], ['c'], text]);
}

test.each([
  ['bun', ['run']],
  ['deno', ['run', '--allow-all']],
])('%s runs a model', (name, args) => expectToRun(join(dirname(python('runtimes')), name), args));

test('the addon runs on glibc 2.28 with the libstdc++ of GCC 9', async () => {
  expect(needsBeyondWheels(loadAddon().path)).toEqual([]);
  const prefix = dirname(dirname(python('old-system')));
  const system = join(prefix, 'x86_64-conda-linux-gnu/sysroot/lib64');
  const loader = [
    join(system, 'ld-linux-x86-64.so.2'),
    '--inhibit-cache',
    '--library-path',
    `${system}:${join(prefix, 'lib')}`,
    process.execPath,
  ];
  const report =
    '((r) => r.header.glibcVersionRuntime + r.sharedObjects.find((o) => o.includes("stdc++")))(process.report.getReport())';
  expect((await start(loader[0], [...loader.slice(1), '-p', report]).ended).stdout).toContain(`2.28${prefix}`);
  await expectToRun(loader[0], loader.slice(1));
});
