import { isUtf8 } from 'node:buffer';
import { JsonError, parseJson } from '../../support/json.js';
import { invalid, ProtocolError } from '../protocol/errors.js';
import { howToRaise, MAX_JSON_DEPTH } from '../protocol/limits.js';

/** JSON.parse allocates before any limit can be checked, so it gets only short texts. */
const MAX_QUICK_LENGTH = 2 ** 20;

const NOT_UTF8 =
  'The JSON is not UTF-8. Save UTF-16 or any other text as UTF-8. Send Content-Encoding with a gzip body, and ' +
  'Inference-Header-Content-Length if binary tensors follow the JSON.';

const RAISE_MAX_VALUES = `${howToRaise('maxValues')} Binary tensors do not count.`;

/** `ifTooMany` tells the client what to do about more than `maxValues` values. */
export function readJson(bytes: Buffer, maxValues: number, ifTooMany = RAISE_MAX_VALUES): unknown {
  if (!isUtf8(bytes)) throw invalid(NOT_UTF8);
  const text = bytes.toString();
  try {
    return parseNatively(text, maxValues) ?? parseJson(text, { maxDepth: MAX_JSON_DEPTH, maxValues });
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (error.limit === undefined) throw invalid(error.message);
    const fix = error.limit === 'maxValues' ? ` ${ifTooMany}` : '';
    throw new ProtocolError('too-large', error.message + fix);
  }
}

/** JSON.parse is over twice as fast as `parseJson`. Returns undefined if the two might give different results. */
function parseNatively(text: string, maxValues: number): unknown {
  if (text.length > Math.min(MAX_QUICK_LENGTH, maxValues)) return undefined;
  let document: unknown;
  try {
    document = JSON.parse(text);
  } catch {
    return undefined;
  }
  let colons = 0;
  for (let at = text.indexOf(':'); at >= 0; at = text.indexOf(':', at + 1)) colons++;
  // More colons than keys may mean a duplicate key, which JSON.parse would accept silently.
  return countKeys(document, 0) === colons ? document : undefined;
}

/** Counts the keys of all nested objects. NaN if the value nests too deeply or has an integer that may be rounded. */
function countKeys(value: unknown, depth: number): number {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? 0 : NaN;
  if (typeof value !== 'object' || value === null) return 0;
  if (depth >= MAX_JSON_DEPTH) return NaN;
  const items = Array.isArray(value) ? value : Object.values(value);
  let keys = items === value ? 0 : items.length;
  for (let index = 0; index < items.length; index++) {
    const item = items[index];
    // Numbers are checked inline, since passing a float to a function would box it on the heap.
    if (typeof item !== 'number') keys += countKeys(item, depth + 1);
    else if (Math.abs(item) > Number.MAX_SAFE_INTEGER) return NaN;
  }
  return keys;
}
