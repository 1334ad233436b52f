// How far rounding alone may move an answer.
import type { Model } from '../model/model.js';

/**
 * From the finest to the coarsest. `share` is of a result's largest value. A log-probability may be off by `logprob`, and
 * by two steps at the size of the logits, which some models push far from 0. A step is at most `epsilon` times that size.
 */
const ROUNDING = {
  float32: { share: 1e-4, logprob: 2e-3, epsilon: 2 ** -23 },
  // What cuDNN's convolutions multiply float32 in, as in Python.
  tf32: { share: 1e-2, logprob: 0.05, epsilon: 2 ** -23 },
  float16: { share: 2e-2, logprob: 0.1, epsilon: 2 ** -10 },
  bfloat16: { share: 1e-1, logprob: 0.5, epsilon: 2 ** -7 },
  int8: { share: 1e-1, logprob: 1, epsilon: 2 ** -23 },
  int4: { share: 5e-1, logprob: 5, epsilon: 2 ** -23 },
};

export type Precision = keyof typeof ROUNDING;

export interface Tolerance {
  readonly share: number;
  readonly logprob: number;
  readonly epsilon: number;
  /** Rounding is coarse enough to tip a choice, such as an `argmax`. */
  readonly mayTip: boolean;
}

/** `share` replaces the precision's own, and scales its tolerance for log-probabilities. */
export function toleranceFor(precision: Precision, share = ROUNDING[precision].share): Tolerance {
  const usual = ROUNDING[precision];
  return { ...usual, share, logprob: (usual.logprob * share) / usual.share, mayTip: precision !== 'float32' };
}

/** The coarsest rounding between the model in Python, whose dtype is `stored`, and the model as it was loaded. */
export function precisionOf(model: Model, stored: Precision): Precision {
  const { dtype, quantize, operators } = model.describe();
  const usesCudnn = model.device !== 'cpu' && operators.some((name) => /conv|lstm|gru|rnn/.test(name));
  // The stored answers are from a quantised file's own weights, but its layers round their inputs to 8 bits too.
  const all = [stored, usesCudnn && 'tf32', dtype, quantize, model.manifest.get('quantize') && 'int8'];
  return (Object.keys(ROUNDING) as Precision[]).findLast((each) => all.includes(each)) ?? 'float32';
}
