import { resolveDevice } from '../../bridge/devices.js';
import { TorchError } from '../../support/errors.js';
import { type ModelSource, nameOf } from '../archive/bytes.js';
import { matchSourceCode } from '../archive/search.js';

/** Operators that only the CPU can run. Loading a file that uses them onto a GPU fails obscurely, or crashes. */
const CPU_ONLY: readonly (readonly [RegExp, string])[] = [
  [/\bops\._?quantized\.|\btorch\.classes\.(quantized|rnn|sparse)\.|\btorch\.(quantized_|fbgemm_)/, 'is quantised'],
  [/\btorch\.(to_mkldnn|mkldnn_\w+)\(/, 'was converted for oneDNN'],
];

/** The device that a TorchScript file is to run on. */
export function deviceFor(source: ModelSource, wanted: string): string {
  const device = resolveDevice(wanted);
  const reason = device !== 'cpu' && matchSourceCode(source, CPU_ONLY);
  if (!reason) return device;
  const problem = `${nameOf(source)} ${reason}, and LibTorch has those operators for the CPU only.`;
  if (wanted !== 'auto') {
    const fix = "Use device: 'cpu', or load the float model with dtype: 'float16'.";
    throw new TorchError('ERR_TORCH_DEVICE', `Cannot use ${JSON.stringify(wanted)}. ${problem} ${fix}`);
  }
  process.emitWarning(`${problem} It will run there. (device: 'cpu' silences this.)`, { code: 'TORCH_GPU_UNUSED' });
  return 'cpu';
}
