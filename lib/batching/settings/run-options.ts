import { abortSignal, flag, listOf, readOptions, text } from '../../values/input/options.js';
import type { Path } from '../../values/schema/paths.js';
import type { Signature } from '../../values/schema/signature.js';
import { readOutputs } from '../../values/tree/outputs.js';

export interface RunOptions {
  /** Withdraws a call that has not started. One that has runs to its end, and its result is dropped. */
  signal?: AbortSignal;
  /** The parts of the result to bring back. The rest is null. */
  outputs?: readonly Path[];
  /** Leaves the result's tensors on the model's device. */
  keepOnDevice?: boolean;
}

const RUN_OPTIONS = { signal: abortSignal, outputs: listOf(text), keepOnDevice: flag };

/** @internal The options of `run`, on a method or a batcher. */
export function readRunOptions(signature: Signature, options: unknown) {
  const { signal, outputs, keepOnDevice = false } = readOptions('options', options, RUN_OPTIONS);
  return { signal, outputs: outputs && readOutputs(signature, outputs), keepOnDevice };
}
