/// <reference lib="esnext.disposable" preserve="true" />

export type { ChatMessage, ContentPart } from './chat-template.js';
export type { FinishReason, Generation, Token } from './generation.js';
export { type GeneratorStats, generator, type TextGenerator } from './generator.js';
export type { GenerateOptions, GeneratorOptions, Prompt } from './options.js';
export {
  type ChatOptions,
  type SplitOptions,
  type TextInputs,
  type TextOptions,
  type TextPiece,
  type Tokenizer,
  tokenizer,
} from './tokenizer.js';
