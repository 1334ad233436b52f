// What is used of `tokenizers`, Hugging Face's Rust library. It is optional, so its own declarations may be absent.

export const LIBRARY = 'tokenizers';

export interface Encoding {
  getLength(): number;
  getIds(): number[];
  getTypeIds(): number[];
  /** 0 or 1 for a token of the first or the second text, and nothing for a special token that was added to them. */
  getSequenceIds(): (number | null | undefined)[];
  /** Each token's start and end, in code points. */
  getOffsets(): [start: number, end: number][];
}

export interface Backend {
  encode(text: string, pair: string | null, options: { addSpecialTokens: boolean }): Promise<Encoding>;
  getVocab(withAddedTokens: boolean): Record<string, number>;
  idToToken(id: number): string | null;
}

interface Loaded extends Backend {
  disableTruncation(): void;
  disablePadding(): void;
  getDecoder(): { decode(tokens: string[]): string } | null;
}

export interface Library {
  Tokenizer: { fromString(json: string): Loaded };
}
