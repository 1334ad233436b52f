// The manifest's `prompting` section: what sentence-transformers does to a text before its tokenizer.
import { anyText, flag, mapOf, readOptions, record, wholeNumber } from '../../values/input/options.js';
import { tokenIds } from './generation.js';

export interface NamedPrompt {
  readonly text: string;
  /** How many of a text's first tokens are the prompt's, for a model that leaves those out of its pooling. */
  readonly tokens: number;
}

function readPrompt(value: unknown, where: string): NamedPrompt {
  const { text = '', tokens = 0 } = readOptions(where, value, { text: anyText, tokens: wholeNumber(0) });
  return { text, tokens };
}

const CHAT_CHECKS = {
  /** Given to the chat template. */
  variables: record,
  /** Whether a message's content is a list of parts, and not a string. */
  hasParts: flag,
  /** The template's last tokens, which a text keeps when it is truncated. */
  suffix: tokenIds,
};

const CHECKS = {
  prompts: mapOf(readPrompt),
  defaultPrompt: (value: unknown, where: string) => (value === null ? undefined : anyText(value, where)),
  chat: (value: unknown, where: string) => readOptions(where, value, CHAT_CHECKS),
};

export const readPromptingSection = (value: unknown) => readOptions('prompting', value, CHECKS);

export type PromptingSection = ReturnType<typeof readPromptingSection>;
