import type { Failure, LoadFailure } from '../bridge/failures.js';
import { fileError, type ModelSource } from './archive/bytes.js';
import { matchSourceCode } from './archive/search.js';
import { missingOperator } from './operators/operators.js';

const SAVE_BEFORE = 'Save the model before that step: load() optimises it for this machine.';

/** Files that PyTorch saves without error but cannot load again, recognised by the operators in their code. */
const UNREADABLE: readonly (readonly [RegExp, string])[] = [
  [
    /\bops\.prim\.ConstantMKLDNNTensor\(/,
    `was saved after torch.jit.optimize_for_inference, whose converted weights are not written to a file. ${SAVE_BEFORE}`,
  ],
  [
    /\bops\.(vulkan_|metal_)?prepack(ed)?\.|\btorch\.classes\.(xnnpack|vulkan|metal)\./,
    `was saved after optimize_for_mobile, and needs mobile kernels (XNNPACK, Vulkan or Metal) that this LibTorch lacks. ${SAVE_BEFORE}`,
  ],
];

/** Explains why the addon could not read a file that looked like a model, where the file's format has not done so. */
export function explainLoadFailure(
  source: ModelSource,
  failure: Failure | Extract<LoadFailure, { code: 'BAD_CHECKSUM' }>,
): Failure {
  if (failure.code === 'BAD_CHECKSUM') {
    return fileError(
      source,
      `is damaged: the checksum (CRC) of ${failure.message} is wrong. Copy or download it again.`,
    );
  }
  if (failure.code !== 'ERR_TORCH_MODEL_FILE') return failure;
  const unreadable = matchSourceCode(source, UNREADABLE);
  if (unreadable) return fileError(source, unreadable);
  const reason = failure.message.split('\n').slice(0, 3).join(' ').slice(0, 400);
  const problem = `is damaged, or comes from a newer PyTorch than this LibTorch: ${reason}`;
  return missingOperator(failure) ?? fileError(source, problem);
}
