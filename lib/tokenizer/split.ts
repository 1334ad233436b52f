// Cuts a text into pieces of a limited number of tokens. It runs on the tokenizers' thread.
import type { Backend } from './library.js';
import { locate } from './locate.js';

/** What the text before a cut may end with: a paragraph, a sentence or a line, or a word. The best comes first. */
const BREAKS = [/\n\s*\n\s*$/, /(?:[.!?]["'”’)]*\s|[。！？\n])\s*$/, /\s$/];
const WORD_BREAK = BREAKS.at(-1) as RegExp;
/** How many characters before a cut are looked at. */
const BREAK_CONTEXT = 8;

/** The pieces cover the text. A string in their place says why there can be none. */
export async function split(
  backend: Backend,
  text: string,
  maxTokens: number,
  overlap: number,
): Promise<[start: number, end: number][] | string> {
  const { starts, ends, before, after } = await locate(backend, text);
  const specials = before.length + after.length;
  const room = maxTokens - specials;
  if (room <= overlap) {
    return `options.maxTokens: it must be more than the overlap of ${overlap} and the ${specials} special tokens.`;
  }
  const count = starts.length;
  const placeOf = (token: number) => (token === 0 ? 0 : (starts[token] ?? text.length));
  // Several tokens may come from one character, which a cut must not part.
  const canCutAt = (token: number) => token === count || (starts[token] as number) >= (ends[token - 1] as number);
  const breaksAt = (token: number, pattern: RegExp) => {
    // A token may begin with the space before its word.
    const place = placeOf(token) + Number(text[placeOf(token)] === ' ');
    return canCutAt(token) && pattern.test(text.slice(Math.max(place - BREAK_CONTEXT, 0), place));
  };

  /** The last token from `least` to `most` that passes the test. */
  function lastOf(least: number, most: number, test: (token: number) => boolean): number | undefined {
    for (let token = most; token >= least; token--) if (test(token)) return token;
    return undefined;
  }

  /** A break in the second half of the new tokens, or else as late a cut as possible. */
  function cutBetween(covered: number, most: number): number | undefined {
    if (most >= count) return count;
    const half = Math.floor((covered + most) / 2) + 1;
    for (const pattern of BREAKS) {
      const found = lastOf(half, most, (token) => breaksAt(token, pattern));
      if (found) return found;
    }
    return lastOf(covered + 1, most, canCutAt);
  }

  /** A piece by itself may have other tokens than it has within the text, so each is tokenised again. */
  async function endOfPiece(first: number, covered: number): Promise<number | undefined> {
    for (let end = cutBetween(covered, first + room); end !== undefined; end = cutBetween(covered, end - 1)) {
      const encoding = await backend.encode(text.slice(placeOf(first), placeOf(end)), null, { addSpecialTokens: true });
      if (encoding.getLength() <= maxTokens) return end;
    }
    return undefined;
  }

  const spans: [number, number][] = [];
  for (let first = 0, covered = 0; covered < count; ) {
    const end = await endOfPiece(first, covered);
    if (end === undefined && first === covered) {
      return `options.maxTokens: the character at ${placeOf(first)} alone takes more than ${maxTokens} tokens.`;
    }
    if (end === undefined) {
      // The next character does not fit after the overlap, so this piece gets none.
      first = covered;
      continue;
    }
    spans.push([placeOf(first), placeOf(end)]);
    const earliest = Math.max(end - overlap, first + 1);
    const candidates = Array.from({ length: end - earliest }, (_, index) => earliest + index);
    first = candidates.find((token) => breaksAt(token, WORD_BREAK)) ?? candidates.find(canCutAt) ?? end;
    covered = end;
  }
  return spans;
}
