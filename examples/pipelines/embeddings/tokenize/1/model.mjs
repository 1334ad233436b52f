// Turns texts into token ids, padded to the longest. The tokenizer is read once, when the step is imported.
import { readFileSync } from 'node:fs';
import { Tokenizer } from '@huggingface/tokenizers';

const MAX_TOKENS = 512;

/** @param {string} name */
const readJson = (name) => JSON.parse(readFileSync(`.cache/real/minilm-tokenizer/${name}.json`, 'utf8'));
const tokenizer = new Tokenizer(readJson('tokenizer'), readJson('tokenizer_config'));

/** @param {{ text: string[] }} inputs */
export default ({ text }) => {
  const encoded = text.map((each) => tokenizer.encode(each));
  const longest = Math.max(...encoded.map(({ ids }) => ids.length));
  if (longest > MAX_TOKENS) throw Object.assign(new Error(`A text has over ${MAX_TOKENS} tokens.`), { status: 400 });
  /** @param {number[]} row */
  const pad = (row) => [...row, ...Array(longest - row.length).fill(0)];
  // Plain arrays take their datatype from the config.
  return { ids: encoded.map(({ ids }) => pad(ids)), mask: encoded.map(({ attention_mask }) => pad(attention_mask)) };
};
