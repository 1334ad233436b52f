import { abortSignal, flag, listOf, readOptions, satisfying, text } from '../../values/input/options.js';
import type { Path } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import { readOutputs } from '../../values/tree/outputs.js';

export interface RunOptions {
  /** Withdraws a call that has not started, and stops one that has as soon as that is safe. */
  signal?: AbortSignal;
  /** The parts of the result to bring back. The rest is null. */
  outputs?: readonly Path[];
  /** Leaves the result's tensors on the model's device. */
  keepOnDevice?: boolean;
  /** The call draws the random numbers that Python draws after `torch.manual_seed(seed)`. */
  seed?: number | bigint;
}

/** @internal PyTorch's range, in which a negative seed counts from 2^64. */
export const seedOption = satisfying<number | bigint>('a whole number of at most 64 bits', (value) =>
  typeof value === 'bigint' ? value >= -(2n ** 63n) && value < 2n ** 64n : Number.isSafeInteger(value),
);

const RUN_OPTIONS = { signal: abortSignal, outputs: listOf(text), keepOnDevice: flag, seed: seedOption };

/** @internal The options of `run`, on a method or a batcher. */
export function readRunOptions(signature: Signature, options: unknown) {
  const { signal, outputs, keepOnDevice = false, seed } = readOptions('options', options, RUN_OPTIONS);
  return {
    signal,
    outputs: outputs && readOutputs(signature, outputs),
    keepOnDevice,
    seed: seed === undefined ? seed : BigInt.asUintN(64, BigInt(seed)),
  };
}
