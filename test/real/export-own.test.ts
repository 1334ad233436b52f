// `export FILE.py:FUNCTION` with a real PyTorch. CI runs this, since the exporter builds on PyTorch's internals.
import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { load, tensor } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { cli } from '../cli/cli.js';
import { modelPath, temporaryFolder } from '../helpers/index.js';
import { writeFiles } from '../install/machine.js';

async function tryExport(name: string, files = {}, ...flags: string[]) {
  const cwd = writeFiles(temporaryFolder(), files);
  copyFileSync(modelPath('own/examples.py'), join(cwd, 'own.py'));
  const outcome = await cli(['export', name, '--python', python('cpu'), '--out', 'out/own.pt2', ...flags], { cwd });
  return { ...outcome, cwd, file: join(cwd, 'out', 'own.pt2'), written: readdirSync(join(cwd, 'out')) };
}

test('sizes that differ between the examples are dynamic, and the others are not', async () => {
  const { code, stderr, file, cwd } = await tryExport('own.py:ranker');
  expect(code, stderr).toBe(0);
  expect(readFileSync(file).includes(cwd)).toBe(false);
  await using model = await load(file, { device: 'cpu' });
  const features = (width) => ({
    history: tensor(new BigInt64Array(7 * 9), [7, 9]),
    dense: tensor(new Float32Array(7 * width), [7, width]),
  });
  expect((await model.forward(features(3), 5)).scores.shape).toEqual([7, 4]);
  await expect(model.forward(features(4), 5)).rejects.toThrow('features.dense');
  expect((await cli(['check', file])).code).toBe(0);
});

test('a list of varying length is scripted, and --no-examples stores none', async () => {
  const { code, stdout, stderr, file } = await tryExport('own.py:baskets', {}, '--no-examples');
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining('TorchScript')]);
  expect((await cli(['check', file])).stderr).toContain('stores no examples');
});

test('a script that differs from eager Python is not kept', async () => {
  expect(await tryExport('own.py:lower')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/hÔtel.*hôtel/),
    written: [],
  });
});

const BRANCHING = `import torch
class Net(torch.nn.Module):
    def forward(self, x):
        import math
        return x * math.pi if x.sum() > 0 else -x
`;
const builder = (examples: string) => `from net import Net, torch\ndef build():\n    return Net(), ${examples}\n`;

test.each([
  [
    'what cannot be captured',
    builder('[torch.ones(2)]'),
    /export cannot.* at net\.py:5.*script cannot.* at net\.py:4/s,
  ],
  ['an example that fails', builder('["text"]'), /example 1 at net\.py:5: AttributeError/],
  ['a builder that fails', builder('[1 / 0]'), /build\(\) failed at mine\.py:3: ZeroDivisionError/],
  ['a syntax error', builder('[1 2]'), /mine\.py:3: SyntaxError/],
])("%s is blamed on the user's line", async (_, source, message) => {
  const outcome = await tryExport('mine.py', { 'mine.py': source, 'net.py': BRANCHING });
  expect(outcome).toMatchObject({ code: 1, stderr: expect.stringMatching(message), written: [] });
});

const withForward = (forward: string, examples: string) =>
  `import torch\nclass Net(torch.nn.Module):\n    def forward${forward}\ndef build():\n    return Net(), ${examples}\n`;

test('examples that no one trace serves are scripted', async () => {
  const source = withForward(
    '(self, x): return x.sum(0) if len(x) > 4 else x.mean(0)',
    '[torch.rand(2, 3), torch.rand(6, 3)]',
  );
  const { code, stdout, stderr } = await tryExport('mine.py', { 'mine.py': source });
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining('TorchScript')]);
});

test('a parameter that scripting needs annotated is named, with its type', async () => {
  const source = withForward(
    '(self, xs): return torch.stack([x for x in xs])',
    '[([torch.ones(2)] * n,) for n in (1, 2)]',
  );
  expect((await tryExport('mine.py', { 'mine.py': source })).stderr).toMatch(/mine\.py:3.*xs: List\[Tensor\]/);
});
