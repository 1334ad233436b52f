import { TorchError, type TorchErrorCode } from '../support/errors.js';

/** Advice to add to a failure. LibTorch gives its errors no codes, so they are recognised by their messages. */
const REMEDIES: readonly (readonly [TorchErrorCode, RegExp, string])[] = [
  [
    'ERR_TORCH_EXECUTION',
    /does not require grad|does not have a grad_fn|inference tensor|InferenceMode/i,
    'A model that differentiates inside its method must be loaded with { grad: true }.',
  ],
  [
    'ERR_TORCH_EXECUTION',
    /Expected all tensors to be on the same device/,
    "The model makes a tensor on a fixed device: give it its input's device, and export it again.",
  ],
  [
    'ERR_TORCH_EXECUTION',
    /scalar types?:? Long|must have the same dtype|expected scalar type|same dtype, but got/i,
    'Check the dtypes of the inputs: plain numbers become float32 unless the tensors option says otherwise.',
  ],
  ['ERR_TORCH_OUT_OF_MEMORY', /./, 'Use smaller inputs or batches.'],
  ['ERR_TORCH_DEVICE_LOST', /./, 'The device cannot recover: restart the process.'],
];

export function toError({ code, message, scriptTrace }: Failure): TorchError {
  const remedy = REMEDIES.find(([kind, pattern]) => kind === code && pattern.test(message))?.[2];
  return new TorchError(code, remedy ? `${message.replace(/\.?$/, '.')} ${remedy}` : message, { scriptTrace });
}

/** What a native function returns in place of its value, since no C++ exception may reach Node. */
export interface Failure {
  code: TorchErrorCode;
  message: string;
  scriptTrace?: string;
}

/** A load can also fail for a reason of its own, which lib/formats turns into a `Failure` that names the file. */
export type LoadFailure =
  | Failure
  /** The message is the name of the zip record. */
  | { code: 'BAD_CHECKSUM'; message: string }
  /** The message is a clause that says what is wrong. */
  | { code: 'DAMAGED_ARCHIVE'; message: string }
  /** The message is a clause that says what is not supported, and then a sentence with the fix. */
  | { code: 'UNSUPPORTED_ARCHIVE'; message: string }
  /** The message is the name of the operator. */
  | { code: 'UNKNOWN_OPERATOR'; message: string };
