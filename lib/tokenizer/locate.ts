// Finds where each token of a text lies. It runs on the tokenizers' thread.
import { concatenated } from '../support/objects.js';
import type { Backend } from './library.js';

/** A text's own tokens, with their offsets in UTF-16 units, and the special tokens that go around them. */
export interface Located {
  readonly ids: Uint32Array;
  readonly starts: Uint32Array;
  readonly ends: Uint32Array;
  readonly before: number[];
  readonly after: number[];
  /** The type ids of `before`, of any one token of the text, and of `after`. */
  readonly typeIds: number[];
}

/** The library takes hundreds of bytes for each token, so a longer text goes to it in sections. */
const SECTION_CHARACTERS = 2 ** 16;

/** A section ends before a space between two words, where tokenizers begin a new token anyway, or else anywhere. */
function endOfSection(text: string, start: number): number {
  const limit = start + SECTION_CHARACTERS;
  if (limit >= text.length) return text.length;
  const from = limit - SECTION_CHARACTERS / 2;
  const found = /\S \S/.exec(text.slice(from, limit));
  if (found) return from + found.index + 1;
  return (text.codePointAt(limit - 1) as number) > 0xffff ? limit - 1 : limit;
}

/** For each code point, the index of its first UTF-16 unit. The library reads a lone surrogate as one U+FFFD. */
function unitsOf(text: string): Uint32Array {
  const units = new Uint32Array(text.length + 1).fill(text.length);
  for (let unit = 0, point = 0; unit < text.length; unit += (text.codePointAt(unit) as number) > 0xffff ? 2 : 1) {
    units[point++] = unit;
  }
  return units;
}

async function locateSection(backend: Backend, section: string, offset: number): Promise<Located> {
  const encoding = await backend.encode(section, null, { addSpecialTokens: true });
  const [ids, typeIds, sequences] = [encoding.getIds(), encoding.getTypeIds(), encoding.getSequenceIds()];
  const [from, to] = [Math.max(sequences.indexOf(0), 0), sequences.lastIndexOf(0) + 1];
  const offsets = encoding.getOffsets().slice(from, to);
  const units = unitsOf(section);
  return {
    ids: Uint32Array.from(ids.slice(from, to)),
    starts: Uint32Array.from(offsets, ([start]) => offset + (units[start] as number)),
    ends: Uint32Array.from(offsets, ([, end]) => offset + (units[end] as number)),
    before: ids.slice(0, from),
    after: ids.slice(to),
    typeIds: [...typeIds.slice(0, from + 1), ...typeIds.slice(to)],
  };
}

export async function locate(backend: Backend, text: string): Promise<Located> {
  const sections: Located[] = [];
  let start = 0;
  do {
    const end = endOfSection(text, start);
    sections.push(await locateSection(backend, text.slice(start, end), start));
    start = end;
  } while (start < text.length);
  const joined = (name: 'ids' | 'starts' | 'ends') =>
    concatenated(
      Uint32Array,
      sections.map((each) => each[name]),
    );
  // Only a section with tokens shows which special tokens come before the text.
  const framed = sections.find(({ ids }) => ids.length > 0) ?? (sections[0] as Located);
  return { ...framed, ids: joined('ids'), starts: joined('starts'), ends: joined('ends') };
}
