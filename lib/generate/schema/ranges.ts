// Grammars for the JSON numbers that lie in a range.

/** With no more digits than this, a double holds a number closely enough that it is on the same side of any bound. */
const MAX_DIGITS = 15;
const LARGEST = 10 ** MAX_DIGITS - 1;
const MAX_DECIMALS = 6;

/** The digits that each place may have, as in `[0-9]`. */
type Digits = string[];

/** The digit strings from `low` to `high`, which have the same length. */
function between(low: string, high: string): Digits[] {
  if (low === '') return [[]];
  const [first, last] = [Number(low[0]), Number(high[0])];
  const [lowRest, highRest] = [low.slice(1), high.slice(1)];
  const after = (from: number, to: number, rests: Digits[]) => rests.map((rest) => [`[${from}-${to}]`, ...rest]);
  if (first === last) return after(first, first, between(lowRest, highRest));
  const [zeros, nines] = ['0'.repeat(lowRest.length), '9'.repeat(lowRest.length)];
  const from = lowRest === zeros ? first : first + 1;
  const to = highRest === nines ? last : last - 1;
  return [
    ...(from > first ? after(first, first, between(lowRest, nines)) : []),
    ...(from <= to ? after(from, to, [Array(zeros.length).fill('[0-9]')]) : []),
    ...(to < last ? after(last, last, between(zeros, highRest)) : []),
  ];
}

/** The whole numbers from `low` to `high`, none negative, with a point before their last `decimals` digits. */
function unsigned(low: number, high: number, decimals: number): string[] {
  const found: Digits[] = [];
  for (let length = decimals + 1; length <= MAX_DIGITS; length++) {
    const from = Math.max(low, length === decimals + 1 ? 0 : 10 ** (length - 1));
    const to = Math.min(high, 10 ** length - 1);
    if (from <= to) found.push(...between(String(from).padStart(length, '0'), String(to).padStart(length, '0')));
  }
  return found.map((digits) => (decimals > 0 ? digits.toSpliced(-decimals, 0, '"."') : digits).join(' '));
}

/** The first whole number from `-LARGEST` on that passes a test which, once passed, stays passed. */
function firstWhere(passes: (whole: number) => boolean): number {
  let [low, high] = [-LARGEST, LARGEST + 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export interface Bounds {
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
}

/** The alternatives, which are none for an empty range. A bound is tested on the number as JSON.parse would read it. */
export function numbersWithin(bounds: Bounds, isInteger: boolean): string[] {
  const { minimum = -Infinity, exclusiveMinimum = -Infinity, maximum = Infinity, exclusiveMaximum = Infinity } = bounds;
  return Array.from({ length: isInteger ? 1 : MAX_DECIMALS + 1 }, (_, decimals) => {
    const parsed = (whole: number) => Number(`${whole}e-${decimals}`);
    const low = firstWhere((whole) => parsed(whole) >= minimum && parsed(whole) > exclusiveMinimum);
    const high = firstWhere((whole) => parsed(whole) > maximum || parsed(whole) >= exclusiveMaximum) - 1;
    const negative = unsigned(Math.max(-high, 1), -low, decimals).map((digits) => `"-" ${digits}`);
    return [...negative, ...unsigned(Math.max(low, 0), high, decimals)];
  }).flat();
}
