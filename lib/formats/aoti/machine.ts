import { readFileSync } from 'node:fs';
import { addon } from '../../bridge/addon.js';
import { resolveDevice } from '../../bridge/devices.js';
import { hasCode, TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';

/** What a package records about the machine that compiled it. Older packages record only the device. */
export type Metadata = Partial<Record<string, string>>;

export const RECOMPILE = 'Compile it again on a machine like this one, or use a TorchScript file, which runs anywhere.';

const ARCHITECTURES = new Map([
  ['x86_64', 'x64'],
  ['amd64', 'x64'],
  ['aarch64', 'arm64'],
  ['ppc64le', 'ppc64'],
]);

/** The flags in /proc/cpuinfo for each of PyTorch's instruction sets. An unlisted set has one flag of the same name. */
const CPU_FLAGS = new Map([
  ['avx2', ['avx2', 'fma', 'f16c']],
  ['avx512', ['avx512f', 'avx512dq', 'avx512vl', 'avx512bw']],
  ['neon', ['asimd']],
  ['sve256', ['sve']],
  ['zvector', ['vx']],
  ['vsx', []],
  ['invalid_vec_isa', []],
]);

/** The CPU's feature flags, or undefined on a system without /proc/cpuinfo. */
export function cpuFlags(): Set<string> | undefined {
  try {
    const listed = /^(?:flags|features)\s*:(.*)/im.exec(readFileSync('/proc/cpuinfo', 'latin1'))?.[1];
    return listed === undefined ? undefined : new Set(listed.trim().split(/\s+/));
  } catch {
    return undefined;
  }
}

/** Why code with this metadata cannot run on this processor, if it cannot. */
export function hostProblem(metadata: Metadata, flags: ReadonlySet<string> | undefined): string | undefined {
  const { AOTI_PLATFORM: platform = process.platform, AOTI_MACHINE: machine = process.arch } = metadata;
  const architecture = ARCHITECTURES.get(machine.toLowerCase()) ?? machine.toLowerCase();
  if (platform !== process.platform || architecture !== process.arch) {
    return `was compiled for the platform ${platform} ${machine}, and this is ${process.platform} ${process.arch}`;
  }
  const sets = metadata.AOTI_CPU_ISA?.toLowerCase().match(/\S+/g) ?? [];
  const missing = sets.flatMap((name) => CPU_FLAGS.get(name) ?? name).filter((flag) => flags && !flags.has(flag));
  if (missing.length === 0) return undefined;
  return `was compiled for the instruction set ${metadata.AOTI_CPU_ISA}, and this CPU lacks ${missing.join(', ')}`;
}

/** From this compute capability on, Triton uses targets such as sm_90a, whose code and PTX run on no other. */
const FIRST_EXACT_TARGET = 90;

/**
 * Kernels run on later GPUs of the same generation. `portable` kernels include PTX, which any later GPU can compile.
 */
export function runsOnGpu(compiled: number, actual: number, portable: boolean): boolean {
  if (actual < compiled || compiled >= FIRST_EXACT_TARGET) return actual === compiled;
  return portable || Math.floor(actual / 10) === Math.floor(compiled / 10);
}

/** The device to run on. A package has code for one kind only, so `auto` means that kind. */
export function deviceFor(name: string, metadata: Metadata, wanted: string, portable: boolean): string {
  const kind = metadata.AOTI_DEVICE_KEY?.split(':')[0] ?? 'cpu';
  const refuse = (problem: string, cause?: unknown) =>
    new TorchError('ERR_TORCH_DEVICE', `${name} was compiled for ${problem}`, { cause });
  if (wanted !== 'auto' && wanted.split(':')[0] !== kind) {
    throw refuse(`${kind}, and cannot run on ${wanted}. Leave out the device option, or compile it for that device.`);
  }
  let device: string;
  try {
    device = resolveDevice(wanted === 'auto' ? kind : wanted);
  } catch (error) {
    throw hasCode(error, 'ERR_TORCH_DEVICE') ? refuse(`${kind}. ${messageOf(error)}`, error) : error;
  }
  const compiled = Number(metadata.AOTI_COMPUTE_CAPABILITY);
  const actual = kind === 'cuda' ? addon().cudaCapability(Number(device.split(':')[1])) : 0;
  if (compiled > 0 && actual > 0 && !runsOnGpu(compiled, actual, portable)) {
    throw refuse(`a GPU of compute capability ${compiled / 10}, and ${device} has ${actual / 10}. ${RECOMPILE}`);
  }
  return device;
}
