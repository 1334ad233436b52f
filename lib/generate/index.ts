/// <reference lib="esnext.disposable" preserve="true" />
export type { FinishReason, Generation, Token } from './generation.js';
export { type GeneratorStats, generator, type TextGenerator } from './generator.js';
export type { ChatMessage, GenerateOptions, GeneratorOptions, Prompt } from './options.js';
export { type TextInputs, type TextOptions, type Tokenizer, tokenizer } from './tokenizer.js';
