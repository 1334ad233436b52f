// Encodes a text or a pair, and truncates it as transformers does. It runs on the tokenizers' thread.
import { messageOf } from '../support/text.js';
import type { Backend } from './library.js';
import { LONG_CHARACTERS } from './pacing.js';

export type TextOrPair = string | readonly [string, string];

export interface Encoded {
  ids: number[];
  typeIds: number[];
}

export interface EncodeSettings {
  readonly addSpecialTokens: boolean;
  readonly maxLength: number;
  /** The end from which a text that is too long loses tokens. Without one, it is not cut. */
  readonly truncationSide: 'left' | 'right' | undefined;
}

/** A number is the length of a text that does not fit, and a string is why the library could not read it. */
export type Outcome = Encoded | number | string;

export const charactersOf = (text: TextOrPair): number =>
  typeof text === 'string' ? text.length : text[0].length + text[1].length;

/** Short texts are encoded together, and each long one waits for those before it. The list ends at the first failure. */
export async function encodeAll(backend: Backend, texts: readonly TextOrPair[], settings: EncodeSettings) {
  const start = (text: TextOrPair) => encode(backend, text, settings).catch(messageOf);
  const started = texts.map((text) => (charactersOf(text) < LONG_CHARACTERS ? start(text) : undefined));
  const outcomes: Outcome[] = [];
  for (const [index, text] of texts.entries()) {
    outcomes.push(await (started[index] ?? start(text)));
    if (typeof outcomes[index] !== 'object') break;
  }
  return outcomes;
}

async function encode(backend: Backend, text: TextOrPair, settings: EncodeSettings): Promise<Outcome> {
  const { addSpecialTokens, maxLength, truncationSide } = settings;
  const [first, second] = typeof text === 'string' ? [text, null] : text;
  const encoding = await backend.encode(first, second, { addSpecialTokens });
  const length = encoding.getLength();
  if (length > maxLength && !truncationSide) return length;
  const whole = { ids: encoding.getIds(), typeIds: encoding.getTypeIds() };
  if (length <= maxLength) return whole;

  // The library's own truncation is a setting that all callers would share, and it builds every pair of cut-off parts.
  const sequences = encoding.getSequenceIds();
  const lengths = [0, 1].map((sequence) => sequences.filter((each) => each === sequence).length) as [number, number];
  const room = maxLength - (length - lengths[0] - lengths[1]);
  if (room < 0) return length;
  const left = longestFirst(lengths, room);
  const keeps = (truncationSide === 'left' ? sequences.reverse() : sequences).map((sequence) =>
    sequence === 0 || sequence === 1 ? left[sequence]-- > 0 : true,
  );
  if (truncationSide === 'left') keeps.reverse();
  const isKept = (_: number, index: number) => keeps[index];
  return { ids: whole.ids.filter(isKept), typeIds: whole.typeIds.filter(isKept) };
}

/** The shorter text keeps up to half of the room, and the longer gets the rest. In a tie, the first counts as shorter. */
function longestFirst([first, second]: [number, number], room: number): [number, number] {
  const shorter = Math.min(first, second, Math.floor(room / 2));
  return first > second ? [room - shorter, shorter] : [shorter, room - shorter];
}
