// From raw texts to a model's arguments, with the prompts and the chat template of sentence-transformers.
import type { NamedPrompt, PromptingSection } from '../../formats/manifest/prompting.js';
import { type TextInputs, type Tokenizer, textMethodOf, tokenizer } from '../../generate/tokenizer.js';
import type { Model } from '../../model/model.js';
import { listNames } from '../../support/text.js';
import type { TextOrPair } from '../../tokenizer/encode.js';
import { argumentError } from '../../values/input/mismatch.js';
import { exportAgain } from '../common/task.js';

/** Adds up the tokens that the model reads for a call. */
export interface Usage {
  tokens: number;
}

export interface ReadOptions {
  readonly prompt: NamedPrompt | undefined;
  readonly truncate: boolean | undefined;
  readonly signal: AbortSignal | undefined;
  readonly usage?: Usage | undefined;
  /** Names the text at an index in an error. */
  nameOf(index: number): string;
}

export class TextReader {
  /** The method that takes what `read` gives. */
  readonly method: string;
  readonly #tokenizer: Tokenizer;
  readonly #prompting: PromptingSection | undefined;

  constructor(model: Model) {
    this.method = textMethodOf(model);
    this.#tokenizer = tokenizer(model);
    this.#prompting = model.manifest.get('prompting');
  }

  /** Without a name, the model's default prompt if it has one. */
  promptNamed(name?: string): NamedPrompt | undefined {
    const { prompts, defaultPrompt } = this.#prompting ?? {};
    if (name === undefined) return defaultPrompt === undefined ? undefined : prompts?.get(defaultPrompt);
    if (!prompts) throw exportAgain('what its prompts are');
    const known = `This model has: ${listNames([...prompts.keys()]) || 'none'}.`;
    if (!prompts.has(name))
      throw argumentError('options.prompt', "the name of one of the model's prompts", name, known);
    return prompts.get(name);
  }

  async read(texts: readonly TextOrPair[], options: ReadOptions): Promise<TextInputs[]> {
    const { prompt, truncate, nameOf, signal, usage } = options;
    const chat = this.#prompting?.chat;
    const written = texts.map((text) => this.#withPrompt(text, prompt?.text ?? ''));
    const encoded = await this.#tokenizer.encodeAll(written, { truncate, nameOf, signal, addSpecialTokens: !chat });
    return encoded.map(({ ids, typeIds }) => {
      if (usage) usage.tokens += ids.length;
      const suffix = ids.length === this.#tokenizer.maxLength ? (chat?.suffix ?? []) : [];
      ids.splice(ids.length - suffix.length, suffix.length, ...suffix);
      return this.#tokenizer.requestOf({ ids, typeIds }, prompt?.tokens);
    });
  }

  #withPrompt(text: TextOrPair, prompt: string): TextOrPair {
    const chat = this.#prompting?.chat;
    if (!chat) return typeof text === 'string' ? prompt + text : [prompt + text[0], text[1]];
    const byRole = {
      ...(prompt && { system: prompt }),
      ...(typeof text === 'string' ? { user: text } : { query: text[0], document: text[1] }),
    };
    const messages = Object.entries(byRole).map(([role, content]) => ({
      role,
      content: chat.hasParts ? [{ type: 'text', text: content }] : content,
    }));
    return this.#tokenizer.render(messages, chat.variables);
  }
}
