import { TorchError } from '../../support/errors.js';
import { listNames } from '../../support/text.js';
import { formatPath, type Path, type PatternStep } from '../schema/paths.js';
import type { Signature } from '../schema/signature.js';
import { resolvePath } from '../schema/type-paths.js';
import { mapResult, openResult, stepOfKey } from './walk.js';

/** The steps below `result` of each path in an `outputs` option. */
export function readOutputs(signature: Signature, paths: readonly Path[]): (string | null)[][] {
  const resultOnly = { name: signature.name, parameters: [], returns: signature.returns };
  return paths.map((path) =>
    resolvePath(resultOnly, 'outputs', path)
      .slice(1)
      .map((step) => (step === null ? null : String(step))),
  );
}

/** A signature has no dict keys or list lengths, so a wrong key or index can be found only in the result. */
export function assertOutputExists(value: unknown, path: readonly (string | null)[], walked: PatternStep[]): void {
  const [step, ...rest] = path;
  const entries = openResult(value)?.entries;
  if (!entries || step === undefined) return;
  const matches = entries.filter(([key]) => step === null || String(key) === step);
  for (const [key, item] of matches) assertOutputExists(item, rest, [...walked, stepOfKey(key)]);
  if (step === null || matches.length > 0) return;
  const missing = formatPath([...walked, Array.isArray(value) ? Number(step) : step]);
  const present = listNames(entries.map(([key]) => key)) || 'nothing';
  const message = `outputs: there is no ${missing}. ${formatPath(walked)} has: ${present}.`;
  throw new TorchError('ERR_TORCH_ARGUMENT', message, { path: missing });
}

/** Replaces every part of a result that no path selects with null, as the addon does for an `outputs` option. */
export function keepOutputs(value: unknown, paths: readonly (readonly (string | null)[])[]): unknown {
  if (paths.length === 0) return null;
  if (paths.some((path) => path.length === 0)) return value;
  const below = (key: unknown) =>
    paths.filter(([step]) => step === null || step === String(key)).map((path) => path.slice(1));
  return mapResult(value, (item, key) => keepOutputs(item, below(key))) ?? value;
}
