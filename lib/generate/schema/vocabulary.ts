// The text of each token, in the form that the grammar engine reads.
import { TorchError } from '../../support/errors.js';

export interface Vocabulary {
  /** By id. A special or added token is empty, and so is never allowed. */
  readonly tokens: string[];
  /** How a token writes bytes: as GPT-2 does, or as SentencePiece does. */
  readonly encoding: 'byte_level' | 'byte_fallback';
}

/** What is read of tokenizer.json. */
interface TokenizerFile {
  model: { vocab: Record<string, number> | [string, number][] };
  added_tokens?: { id: number }[];
  decoder: Decoder | null;
}

interface Decoder {
  type: string;
  decoders?: Decoder[];
}

const SENTENCEPIECE_DECODERS = ['Metaspace', 'Replace', 'ByteFallback', 'Fuse', 'Strip'];

function encodingOf(decoder: Decoder | null): Vocabulary['encoding'] {
  const types = (decoder?.decoders ?? [decoder]).map((each) => each?.type ?? 'missing');
  if (String(types) === 'ByteLevel') return 'byte_level';
  if (types.every((type) => SENTENCEPIECE_DECODERS.includes(type))) return 'byte_fallback';
  const problem = `a schema cannot be enforced with this model's tokenizer, whose decoder is ${types.join(' and ')}.`;
  throw new TorchError('ERR_TORCH_ARGUMENT', `options.schema: ${problem}`);
}

export function readVocabulary(json: string): Vocabulary {
  const { model, added_tokens: added = [], decoder } = JSON.parse(json) as TokenizerFile;
  const byId: string[] = [];
  if (Array.isArray(model.vocab)) for (const [token] of model.vocab) byId.push(token);
  else for (const [token, id] of Object.entries(model.vocab)) byId[id] = token;
  for (const { id } of added) byId[id] = '';
  return { tokens: Array.from(byId, (token) => token ?? ''), encoding: encodingOf(decoder) };
}

/** The characters that a token starts. In GPT-2's encoding, those in the class stand for UTF-8's continuation bytes. */
export function charactersIn(token: string, { encoding }: Vocabulary): number {
  if (encoding === 'byte_level') return token.replace(/[\u00a1-\u00bf\u0122-\u0143]/g, '').length;
  return /^<0x..>$/.test(token) ? 1 : [...token].length;
}

export const hasQuoteOrBackslash = (token: string): boolean => /["\\]|^<0x(22|5C)>$/.test(token);

/** The token for one ASCII control character. */
export const controlToken = (character: string, { encoding }: Vocabulary): string =>
  encoding === 'byte_level' ? String.fromCharCode(0x100 + character.charCodeAt(0)) : character;
