import { availableParallelism } from 'node:os';
import type { Command } from 'commander';
import { cudaStatus } from '../bridge/devices.js';
import { runChild } from '../install/child.js';
import { describeLibTorch, INSTALL_COMMAND, type LibTorch } from '../runtime/libtorch.js';
import { candidateLibTorches, loadAddon } from '../runtime/load-addon.js';
import { lacksGlibc, NEEDS_GLIBC, PLATFORM } from '../runtime/platform.js';
import { messageOf } from '../support/text.js';
import { print, printJson, table } from './output.js';

interface Finding {
  name: string;
  /** With a warning, models run, but not as well as the machine allows. With a problem, no model runs. */
  status: 'ok' | 'warning' | 'problem';
  detail: string;
}

const describeWithPath = (libtorch: LibTorch) => `${describeLibTorch(libtorch)} in ${libtorch.path}`;

/** The driver's own list, which also shows the GPUs that LibTorch cannot use. */
async function gpusOfDriver(): Promise<string[]> {
  const query = ['--query-gpu=name,memory.total,driver_version', '--format=csv,noheader'];
  // spawn's own `timeout` option would keep this process alive for the whole time if nvidia-smi does not exist.
  const { ok, stdout } = await runChild('nvidia-smi', query, { signal: AbortSignal.timeout(20_000) });
  const lines = ok ? stdout.split(/\r?\n/).filter(Boolean) : [];
  return lines.map((line) => line.replace(/, ([^,]*)$/, ', driver $1'));
}

function cudaFinding(libtorch: LibTorch, machineHasGpu: boolean): Finding {
  const { available, reason = '', devices } = cudaStatus();
  if (available) return { name: 'CUDA', status: 'ok', detail: devices.map(({ device }) => device).join(', ') };
  if (machineHasGpu || libtorch.cudaBuild) return { name: 'CUDA', status: 'warning', detail: reason };
  return { name: 'CUDA', status: 'ok', detail: 'not used: models run on the CPU' };
}

function runtimeFindings(machineHasGpu: boolean): Finding[] {
  let preferred: LibTorch | undefined;
  try {
    [preferred] = candidateLibTorches();
    const { libtorch, path } = loadAddon();
    const findings: Finding[] = [
      {
        name: 'LibTorch',
        status: 'ok',
        detail: describeWithPath(libtorch) + (process.env.LIBTORCH ? ', from LIBTORCH' : ''),
      },
      { name: 'Addon', status: 'ok', detail: path },
      cudaFinding(libtorch, machineHasGpu),
    ];
    if (preferred && preferred.path !== libtorch.path) {
      const fix = `${INSTALL_COMMAND} --version ${preferred.version}`;
      const detail = `${describeWithPath(preferred)} was installed last, but has no addon. To use it, run: ${fix}`;
      findings.push({ name: 'Cache', status: 'warning', detail });
    }
    return findings;
  } catch (error) {
    const problem = { status: 'problem', detail: messageOf(error) } as const;
    if (!preferred) return [{ name: 'LibTorch', ...problem }];
    return [
      { name: 'LibTorch', status: 'ok', detail: describeWithPath(preferred) },
      { name: 'Addon', ...problem },
    ];
  }
}

async function examine(): Promise<Finding[]> {
  const system = `Node ${process.versions.node} on ${PLATFORM}, ${availableParallelism()} CPUs`;
  if (lacksGlibc()) return [{ name: 'System', status: 'problem', detail: `${system}. ${NEEDS_GLIBC}` }];
  const gpus = await gpusOfDriver();
  return [
    { name: 'System', status: 'ok', detail: system },
    ...runtimeFindings(gpus.length > 0),
    { name: 'GPUs', status: 'ok', detail: gpus.join('; ') || 'none found' },
  ];
}

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('show the LibTorch, addon and GPUs that were found, and the fix for each problem')
    .option('--json', 'print the findings as JSON')
    .action(async ({ json }: { json?: boolean }) => {
      const findings = await examine();
      const ok = findings.every(({ status }) => status !== 'problem');
      if (!ok) process.exitCode = 1;
      if (json) return printJson({ ok, findings });
      return print(table(findings.map(({ status, name, detail }) => [status, name, detail])).join('\n'));
    });
}
