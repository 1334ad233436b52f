// The real `export` command on tiny random models. CI runs this, since the exporter builds on transformers' internals.
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { generator } from '../../dist/generate/index.js';
import { load } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { cli } from '../cli/cli.js';
import { read } from '../generate/support.js';
import { temporaryFolder } from '../helpers/index.js';
import { pythonAnswers } from './support.js';

beforeAll(() => exportReal('tiny_folders'));

async function tryExport(name: string, variables = {}, flags = []) {
  const cwd = temporaryFolder();
  const args = ['export', realPath(`tiny_folders/${name}`), '--python', python('torch'), ...flags];
  const { code, stderr } = await cli(args, { cwd, env: { ...process.env, ...variables } });
  return { code, stderr, files: readdirSync(cwd).map((file) => join(cwd, file)) };
}

test.each(['adapter_only', 'adapter_beside'])("%s gives transformers' tokens under its own settings", async (name) => {
  const { code, stderr, files } = await tryExport(name);
  expect(code, stderr).toBe(0);
  await using model = await load(files[0], { device: 'cpu' });
  const lm = generator(model);
  const cases = pythonAnswers('tiny_folders')[name];
  const made = await Promise.all(cases.map(async ({ prompt }) => (await read(lm.generate(prompt))).ids));
  expect(made).toEqual(cases.map(({ tokens }) => tokens));
  expect(await cli(['check', files[0]])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ok +generation/m) });
});

test('--quantize reports its loss, and the file passes its own check', async () => {
  const { code, stderr, files } = await tryExport('adapter_beside', {}, ['--quantize', 'int4']);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/result is [\d.]+% of its size from the original/)]);
  expect(await cli(['check', files[0]])).toMatchObject({ code: 0, stdout: expect.stringContaining('in int8') });
});

test.each(['sentences', 'pictures', 'detector', 'bart_classifier', 'clip'])(
  "%s passes the comparison with Python's answers to raw input",
  async (name) => {
    expect(await tryExport(name)).toMatchObject({ code: 0, stderr: expect.not.stringContaining('not compared') });
  },
);

test.each([
  ['guided', 'guidance_scale'],
  ['short_queries', 'query_length'],
])('a setting of %s that the file would not apply is refused by name', async (name, setting) => {
  expect(await tryExport(name)).toEqual({ code: 1, stderr: expect.stringContaining(setting), files: [] });
});

test('without peft, an adapter is refused and not dropped', async () => {
  const PYTHONPATH = temporaryFolder();
  writeFileSync(join(PYTHONPATH, 'sitecustomize.py'), 'import sys\nsys.modules["peft"] = None\n');
  const refusal = { code: 1, stderr: expect.stringContaining('has no peft'), files: [] };
  expect(await tryExport('adapter_beside', { PYTHONPATH })).toEqual(refusal);
});
