import type { CommonCallOptions } from '../bridge/addon.js';
import { Tensor } from '../values/tensor/tensor.js';
import { assertOutputExists, keepOutputs } from '../values/tree/outputs.js';
import { mapResult, places, resultChildren } from '../values/tree/walk.js';

/** Applies one caller's `outputs` and `keepOnDevice` to a result that may have come back complete and on the host. */
export async function deliver(whole: unknown, { outputs, keepOnDevice }: CommonCallOptions, device: string) {
  for (const path of outputs ?? []) assertOutputExists(whole, path, ['result']);
  const result = outputs ? keepOutputs(whole, outputs) : whole;
  if (!keepOnDevice || device === 'cpu') return result;
  const copies = new Map<unknown, Tensor>();
  try {
    for (const [, value] of places(result, resultChildren)) {
      if (Tensor.isTensor(value) && value.device === 'cpu') copies.set(value, await value.to({ device }));
    }
  } catch (error) {
    for (const copy of copies.values()) copy.dispose();
    throw error;
  }
  const replace = (value: unknown): unknown => copies.get(value) ?? mapResult(value, replace) ?? value;
  return replace(result);
}
