import type { Failure } from '../bridge/failures.js';
import { type ModelSource, nameOf } from './archive/bytes.js';
import { textsOf } from './archive/search.js';
import { missingOperator } from './operators/operators.js';

const SAVE_BEFORE = 'Save the model before that step: load() optimises it for this machine.';

/** Files that PyTorch writes without complaint and cannot read back, by what their code names. */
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

function findUnreadable(source: ModelSource): string | undefined {
  const code = textsOf(source, /\.py$/);
  return UNREADABLE.find(([pattern]) => code.some((text) => pattern.test(text)))?.[1];
}

/** Names the cause of a failure to read a file that looked like a model. */
export function explainLoadFailure(source: ModelSource, failure: Failure): Failure {
  if (failure.code !== 'ERR_TORCH_MODEL_FILE') return failure;
  const worded = (problem: string) => ({ ...failure, message: `${nameOf(source)} ${problem}` });
  if (failure.message.startsWith('the checksum'))
    return worded(`is damaged: ${failure.message}. Copy or download it again.`);
  const unreadable = findUnreadable(source);
  if (unreadable) return worded(unreadable);
  const reason = failure.message.split('\n').slice(0, 3).join(' ').slice(0, 400);
  return missingOperator(failure) ?? worded(`is damaged, or comes from a newer PyTorch than this LibTorch: ${reason}`);
}
