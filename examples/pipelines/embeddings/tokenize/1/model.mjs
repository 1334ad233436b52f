// Turns texts into token ids, padded to the longest. The tokenizer is read once, when the step is imported.
import tokenizers from 'tokenizers';

const MAX_TOKENS = 512;

const tokenizer = tokenizers.Tokenizer.fromFile('.cache/real/minilm-tokenizer/tokenizer.json');
tokenizer.disablePadding();
tokenizer.disableTruncation();

/** @param {{ text: string[] }} inputs */
export default async ({ text }) => {
  const encoded = await Promise.all(text.map(async (each) => (await tokenizer.encode(each)).getIds()));
  const longest = Math.max(...encoded.map((ids) => ids.length));
  if (longest > MAX_TOKENS) throw Object.assign(new Error(`A text has over ${MAX_TOKENS} tokens.`), { status: 400 });
  /** @param {number[]} row */
  const pad = (row) => [...row, ...Array(longest - row.length).fill(0)];
  // Plain arrays take their datatype from the config.
  return { ids: encoded.map(pad), mask: encoded.map((ids) => pad(ids.map(() => 1))) };
};
