// Small jobs on arrays of samples.
import { TorchError } from '../../support/errors.js';
import { concatenated } from '../../support/objects.js';

export const refusal = (problem: string, cause?: unknown) =>
  new TorchError('ERR_TORCH_ARGUMENT', `sound: ${problem}`, { cause });

/** What a recording is turned into, and how long it may be. */
export interface Target {
  readonly sampleRate: number;
  readonly maxSeconds: number;
}

export const MAX_CHANNELS = 32;
export const [MIN_RATE, MAX_RATE] = [1000, 768_000];

export function assertRate(rate: number): void {
  if (Number.isInteger(rate) && rate >= MIN_RATE && rate <= MAX_RATE) return;
  throw refusal(`its sample rate is ${rate}, and must be a whole number from ${MIN_RATE} to ${MAX_RATE}.`);
}

export function assertDuration(seconds: number, { maxSeconds }: Target): void {
  if (seconds <= maxSeconds) return;
  throw refusal(`it lasts longer than the limit of ${maxSeconds} seconds. Split it, or raise maxSeconds.`);
}

export const joined = (parts: readonly Float32Array[]): Float32Array<ArrayBuffer> => concatenated(Float32Array, parts);
