// These tests are of what `profile` attributes to what. They assert nothing about how long it took.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { summarise } from '../../dist/cli/profile/summary.js';
import { modelPath, temporaryFolder } from '../helpers/index.js';
import { cli } from './cli.js';

const profile = (name: string, ...flags: string[]) =>
  cli(['profile', modelPath(`own/${name}.pt2`), '--seconds', '0.01', ...flags]);

test.each([
  ['ranker', ['items', 'towers', 'towers.0.0', 'towers.1', 'head']],
  ['baskets', ['items', 'towers', 'towers.0', 'towers.1']],
])("each operator of %s belongs to its module, and the sort is seen to be LibTorch's", async (name, modules) => {
  const { code, stdout, stderr } = await profile(name, '--json');
  expect(code, stderr).toBe(0);
  const report = JSON.parse(stdout);
  expect(report.modules.map(({ name }) => name)).toEqual(expect.arrayContaining(modules));
  expect(report.byLibTorch).toContainEqual(expect.objectContaining({ name: 'sort', module: 'towers.1', runs: 1 }));
  expect(report.byLibTorch.filter(({ name }) => name.includes('linear'))).toEqual([]);
  expect(report.batching).toMatch(/Ran apart:.*sort/s);
});

test("the report names the user's line, and the trace's spans nest", async () => {
  const file = join(temporaryFolder(), 'trace.json');
  const { stdout } = await profile('ranker', '--trace', file);
  const line =
    readFileSync(modelPath('own/examples.py'), 'utf8')
      .split('\n')
      .findIndex((each) => each.includes('.sort(')) + 1;
  expect(stdout).toMatch(new RegExp(`sort +towers\\.1 +examples\\.py:${line}$`, 'm'));
  const spans = JSON.parse(readFileSync(file, 'utf8')).traceEvents.map(({ name, ts, dur }) => ({
    name,
    start: Math.round(ts * 1000),
    end: Math.round(ts * 1000) + Math.round(dur * 1000),
  }));
  const sort = spans.find(({ name }) => name === 'sort');
  const around = spans.filter(({ start, end }) => start <= sort.start && sort.end <= end).map(({ name }) => name);
  expect(around).toEqual(['forward, request 1', 'towers', 'towers.1', 'sort']);
  expect(spans.filter((a) => spans.some((b) => a.start < b.start && b.start < a.end && a.end < b.end))).toEqual([]);
});

test("a module's time includes that of the modules inside it, and the slowest comes first", () => {
  const sites = [
    ['add', 'a'],
    ['mm', 'a.b'],
    ['mm', 'c'],
  ].map(([name, module]) => ({ name, module, place: '' }));
  const { modules, operators } = summarise([{ sites }], [{ microseconds: [1000, 4000, 2000], runs: [1, 2, 1] }]);
  expect(modules.map(({ name, ms, ownMs }) => [name, ms, ownMs])).toEqual([
    ['a', 5, 1],
    ['a.b', 4, 4],
    ['c', 2, 2],
  ]);
  expect(operators).toEqual([
    { name: 'mm', ms: 6, runs: 3 },
    { name: 'add', ms: 1, runs: 1 },
  ]);
});

test('a request that fails gives its error, and no report', async () => {
  const input = '{"features": {"history": [[99]], "dense": [[0, 0, 0]]}, "scale": 2}';
  const outcome = await cli(['profile', modelPath('own/ranker.pt2'), '-'], { input });
  expect(outcome).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining('out of range') });
});
