// Turns ids into text. The library's `decode` is asynchronous, but its last stage, which joins tokens, is not.
import { optionalPackage } from '../support/optional-package.js';
import { type Backend, LIBRARY, type Library } from './library.js';

/** What decoding needs of a tokenizer. It is far smaller than a second copy with all the merges. */
export interface DecodingTable {
  /** By id. A special token has none. */
  readonly tokens: (string | undefined)[];
  /** The `decoder` of tokenizer.json. */
  readonly decoder: unknown;
}

export type Decode = (ids: readonly number[]) => string;

/** Runs on the tokenizers' thread. */
export function decodingTable(backend: Backend, json: string): DecodingTable {
  const file = JSON.parse(json) as { decoder?: unknown; added_tokens?: { content: string; special: boolean }[] };
  const special = new Set(file.added_tokens?.filter((token) => token.special).map((token) => token.content));
  const size = Object.values(backend.getVocab(true)).reduce((most, id) => Math.max(most, id + 1), 0);
  const all = Array.from({ length: size }, (_, id) => backend.idToToken(id));
  return {
    tokens: all.map((token) => (token === null || special.has(token) ? undefined : token)),
    decoder: file.decoder,
  };
}

export function decoderOf({ tokens, decoder }: DecodingTable): Decode {
  const withoutVocabulary = JSON.stringify({ decoder, model: { type: 'WordLevel', vocab: {}, unk_token: '' } });
  const joiner = optionalPackage<Library>(LIBRARY).Tokenizer.fromString(withoutVocabulary).getDecoder();
  return (ids) => {
    const known = ids.map((id) => tokens[id]).filter((token) => token !== undefined);
    return joiner && known.length > 0 ? joiner.decode(known) : known.join(' ');
  };
}

/** In transformers' order, since one replacement can make room for the next. */
const SPACED = [' .', ' ?', ' !', ' ,', " ' ", " n't", " 'm", " 's", " 've", " 're"];

/** transformers' `clean_up_tokenization_spaces`. */
export const cleanUpSpaces = (text: string): string =>
  SPACED.reduce((cleaned, spaced) => cleaned.replaceAll(spaced, spaced.trim()), text);

/** Whether more text could make the clean-up remove a space that this text already has. */
export function mayLoseSpace(text: string): boolean {
  let place = text.length - 1;
  while (place >= 0 && "n'vr".includes(text[place] as string)) place--;
  return text[place] === ' ';
}
