// A tensor's elements in JSON, for `toJSON()`, the command line and the server.
import type { Element } from './elements.js';

export type JsonElement = number | boolean | string | { re: number | string; im: number | string };

/** Elements are written in pieces, so that a large tensor never has a string alive for each element. */
const PIECE_LENGTH = 4096;

/** Each format writes elements with commas between them. */
const FORMATS = {
  /** As `JSON.stringify` writes the `data` of `toJSON()`. */
  strict: (elements: Element[]) => JSON.stringify(elements.map(elementToJson)).slice(1, -1),
  /** As Python's `json` writes real numbers: NaN, the infinities and integers of any size stand without quotes. */
  python: (elements: Element[]) => elements.map((element) => (Object.is(element, -0) ? '-0.0' : element)).join(),
};

/** The JSON text of the elements from `start` up to `end`, without brackets, in pieces to be concatenated. */
export function* elementsText(
  read: (index: number) => Element,
  start: number,
  end: number,
  format: keyof typeof FORMATS,
): Generator<string, void> {
  for (let first = start; first < end; first += PIECE_LENGTH) {
    const elements: Element[] = [];
    for (let index = first; index < Math.min(first + PIECE_LENGTH, end); index++) elements.push(read(index));
    yield (first > start ? ',' : '') + FORMATS[format](elements);
  }
}

function numberToJson(value: number): number | string {
  return Number.isFinite(value) ? value : String(value);
}

/** NaN, the infinities and integers beyond 2^53 become strings, because `JSON.parse` cannot read them as numbers. */
export function elementToJson(element: Element): JsonElement {
  if (typeof element === 'boolean') return element;
  if (typeof element === 'number') return numberToJson(element);
  if (typeof element === 'object') return { re: numberToJson(element.re), im: numberToJson(element.im) };
  return Number.isSafeInteger(Number(element)) ? Number(element) : String(element);
}

/** The inverse of `elementToJson`. Any other value is returned unchanged. */
export function elementFromJson(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || !('re' in value && 'im' in value)) return numberFromJson(value);
  return { re: numberFromJson(value.re), im: numberFromJson(value.im) };
}

function numberFromJson(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (/^(NaN|-?Infinity)$/.test(value)) return Number(value);
  return /^-?\d{16,20}$/.test(value) ? BigInt(value) : value;
}
