// `check` on the files of models/own, which hold version 1 of the examples. The eager models gave their answers.
import { expect, test } from 'vitest';
import { modelPath } from '../helpers/index.js';
import { cli } from './cli.js';

const check = (name: string, ...flags: string[]) => cli(['check', modelPath(`own/${name}.pt2`), ...flags]);
async function report(name: string, ...flags: string[]) {
  const { code, stdout } = await check(name, '--json', ...flags);
  return { code, ...JSON.parse(stdout) };
}

test.each([
  ['ranker', ['result.scores', 'result.best', 'result.reasons']],
  ['baskets', ['result.max', 'result.mean']],
  ['total', ['result']],
  ['oddities', ['result[0][2]', 'result[0][1]', 'result[1]', 'result[2].$tensor', 'result[2]["7"]', 'result[2].none']],
])("%s gives Python's answers at each path", async (name, paths) => {
  const { code, findings } = await report(name);
  expect([code, findings.map(({ subject }) => subject)]).toEqual([0, paths]);
});

test('a script that differs from eager Python fails, with the path and both answers', async () => {
  const { code, stdout } = await check('lower');
  expect([code, stdout]).toEqual([
    1,
    expect.stringMatching(/^DIFFERS +result\[0\] .*example 2 gives 'hÔtel', and Python 'hôtel'/m),
  ]);
});

test.each([
  ['--dtype', 'bfloat16'],
  ['--quantize', 'int8'],
])('%s %s passes at its own tolerance, and not at that of float32', async (flag, precision) => {
  const [own, strict] = await Promise.all([
    report('ranker', flag, precision),
    report('ranker', flag, precision, '--tolerance', '1e-4'),
  ]);
  expect([own, strict]).toMatchObject([
    { code: 0, precision },
    { code: 1, passed: false, tolerance: 1e-4 },
  ]);
  expect(strict.findings[0].difference).toBeGreaterThan(1e-4);
});

test('of a model that draws random numbers, only the form is compared', async () => {
  expect(await check('noise')).toMatchObject({ code: 0, stderr: expect.stringContaining('random numbers') });
});

test.each([
  [[modelPath('demo/digits')], 'stores no examples'],
  [[modelPath('own/total.pt2'), '--tolerance', 'loose'], 'a number of 0 or more'],
])('check %j is refused', async (args, words) => {
  expect(await cli(['check', ...args])).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(words) });
});
