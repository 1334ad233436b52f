export type * from './index.js';
export { generator, tokenizer } from './index.js';
