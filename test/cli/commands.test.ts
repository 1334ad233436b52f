import { describe, expect, test } from 'vitest';
import { loadAddon } from '../../dist/runtime/load-addon.js';
import { modelPath } from '../helpers/index.js';
import { bareMachine, writeFiles } from '../install/machine.js';
import { cli } from './cli.js';

test.each(['install', 'doctor', 'inspect', 'run', 'types', 'bench'])(
  '%s has help, without LibTorch too',
  async (name) => {
    const { code, stdout } = await cli([name, '--help'], { env: bareMachine().env });
    expect(code).toBe(0);
    expect(stdout).toContain(`Usage: libtorch-node ${name}`);
  },
);

test.each([
  [[], 'Usage: libtorch-node'],
  [['inspct'], 'Did you mean inspect?'],
  [['install', '--version', 'latest'], 'Write it as in 2.13.0'],
  [['install', '--version', '2.4'], 'LibTorch 2.4.0 is too old'],
  [['run', 'm.pt', '--batch-size', '0'], 'whole number of 1 or more'],
  [['run', 'm.pt', '--tensor', 'x=long'], 'as in ids=int64'],
  [['bench', 'm.pt', '--concurrency', '1,,2'], 'whole number of 1 or more'],
  [['types', 'm.pt', '--check'], '--check needs --out'],
])('%j fails with advice, and no stack', async (args, advice) => {
  const { code, stdout, stderr } = await cli(args, { env: bareMachine().env });
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toContain(advice);
  expect(stderr).not.toMatch(/^\s+at /m);
});

describe('doctor', () => {
  const { libtorch, path } = loadAddon();
  const { LIBTORCH_NODE_BUILD } = process.env;

  async function examine(machine, LIBTORCH: string) {
    const { code, stdout } = await cli(['doctor', '--json'], {
      env: { ...machine.env, LIBTORCH, LIBTORCH_NODE_BUILD },
    });
    const { ok, findings } = JSON.parse(stdout);
    return {
      code,
      ok,
      ...Object.fromEntries(findings.map(({ name, status, detail }) => [name, `${status}: ${detail}`])),
    };
  }

  test('names what it found', async () => {
    const report = await examine(bareMachine(), libtorch.path);
    expect(report).toMatchObject({ code: 0, ok: true, Addon: `ok: ${path}`, GPUs: 'ok: none found' });
    expect(report.LibTorch).toContain(libtorch.path);
  });

  test.skipIf(libtorch.cudaBuild)('warns of a GPU that a CPU build leaves unused', async () => {
    const machine = bareMachine();
    writeFiles(machine.bin, { 'nvidia-smi': '#!/bin/sh\necho "NVIDIA L4, 23034 MiB, 580.65.06"' });
    const report = await examine(machine, libtorch.path);
    expect(report).toMatchObject({ code: 0, GPUs: 'ok: NVIDIA L4, 23034 MiB, driver 580.65.06' });
    expect(report.CUDA).toMatch(/^warning: .*install --cuda$/);
  });

  test('tells a wrong LIBTORCH from a missing addon', async () => {
    const machine = bareMachine();
    expect(await examine(machine, machine.home)).toMatchObject({
      code: 1,
      LibTorch: expect.stringMatching(/^problem: /),
    });
    writeFiles(machine.home, { 'lib/libtorch_cpu.so': '', 'build-version': '2.99.0' });
    const report = await examine(machine, machine.home);
    expect(report).toMatchObject({ code: 1, ok: false, LibTorch: expect.stringMatching(/^ok: LibTorch 2.99.0/) });
    expect(report.Addon).toMatch(/^problem: No addon matches.*run: /);
  });
});

describe('bench', () => {
  const quick = ['--seconds', '0.02'];

  test('measures every pair of batch size and concurrency, on inputs made up from a trace', async () => {
    const grid = ['--batch-size', '1,4', '--concurrency', '1,2'];
    const { stdout, stderr } = await cli(['bench', modelPath('values/ranker_traced'), ...grid, ...quick, '--json']);
    const rows = JSON.parse(stdout);
    expect(rows.map((row) => `${row.batchSize}x${row.concurrency}`)).toEqual(['1x1', '4x1', '1x2', '4x2']);
    for (const { medianMs, p99Ms, requestsPerSecond, samples, concurrency } of rows) {
      expect(Math.min(medianMs, requestsPerSecond)).toBeGreaterThan(0);
      expect(p99Ms).toBeGreaterThanOrEqual(medianMs);
      expect(samples).toBeGreaterThanOrEqual(concurrency);
    }
    expect(stderr).not.toContain('TORCH_NOT_BATCHABLE');
  });

  test('asks for what a scripted file does not say, and takes declarations or an input', async () => {
    const args = ['bench', modelPath('values/tensors'), '--batch-size', '2', '--concurrency', '1', ...quick];
    expect(await cli(args)).toMatchObject({ code: 1, stderr: expect.stringContaining('what to pass for x') });
    const table = /^batch +concurrency +median ms +p99 ms +requests\/s +samples\n +2 +1( +[\d.]+){4}\n$/;
    expect((await cli([...args, '--tensor', 'x=float16[-1,3]'])).stdout).toMatch(table);
    expect((await cli([...args, '-'], { input: '[[1, 2]]\n[[3]]' })).stdout).toMatch(table);
  });
});
