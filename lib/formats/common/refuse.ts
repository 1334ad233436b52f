import { Mismatch } from '../../values/input/mismatch.js';
import type { Step } from '../../values/schema/paths.js';

/** The error for an argument that fits the signature, but that the model still cannot take. */
export function refuse({ steps }: { readonly steps: readonly Step[] }, problem: string): Error {
  return Mismatch.at(new Mismatch(problem), ...steps).toError();
}
