// XGrammar over one vocabulary: it compiles a grammar, follows a text through it, and says which tokens may come next.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isSet, setBit } from './bitmask.js';
import { PLAIN_TEXT, PROBE } from './grammar.js';
import { charactersIn, controlToken, hasQuoteOrBackslash, type Vocabulary } from './vocabulary.js';

/** XGrammar's objects live in WebAssembly memory, and must be disposed of. */
export interface CompiledGrammar {
  dispose(): void;
}

export interface Matcher {
  acceptToken(token: number): boolean;
  rollBack(count: number): void;
  getNextTokenBitmask(): Promise<Int32Array>;
  dispose(): void;
}

interface Compiler {
  compileGrammar(grammar: string): Promise<CompiledGrammar>;
}

interface Library {
  TokenizerInfo: {
    createTokenizerInfo(tokens: string[], kind: string, addsSpace: boolean, size: number, end: number): Promise<object>;
  };
  GrammarCompiler: { createGrammarCompiler(tokenizer: object, caches: boolean): Promise<Compiler> };
  GrammarMatcher: { createGrammarMatcher(compiled: CompiledGrammar): Promise<Matcher> };
}

/** A token with more characters is left out of a string whose length is limited. Such tokens are runs of one sign. */
const MAX_TOKEN_CHARACTERS = 32;

/** The package declares itself an ES module, but its file is in CommonJS form, so Node cannot load it by name. */
function loadLibrary(path: string): Library {
  const exports = {};
  const run = new Function('exports', 'module', 'require', '__filename', readFileSync(path, 'utf8'));
  run(exports, {}, createRequire(path), path);
  return exports as Library;
}

/** Two tokens are added after the vocabulary's last: the end of the text, and the probe. */
export class GrammarEngine {
  /** For each number of characters, the tokens of plain text that have no more. */
  #plainUpTo: Int32Array[] | undefined;
  readonly #quoting: number[];

  private constructor(
    private readonly library: Library,
    private readonly compiler: Compiler,
    private readonly vocabulary: Vocabulary,
  ) {
    this.#quoting = vocabulary.tokens.flatMap((token, id) => (hasQuoteOrBackslash(token) ? id : []));
  }

  static async open(path: string, vocabulary: Vocabulary): Promise<GrammarEngine> {
    const library = loadLibrary(path);
    const probe = controlToken(PROBE, vocabulary);
    const real = vocabulary.tokens.map((token) => (token.includes(probe) || token === '<0x01>' ? '' : token));
    const all = [...real, '<end>', probe];
    const info = await library.TokenizerInfo.createTokenizerInfo(
      all,
      vocabulary.encoding,
      false,
      all.length,
      real.length,
    );
    return new GrammarEngine(library, await library.GrammarCompiler.createGrammarCompiler(info, false), vocabulary);
  }

  compile(grammar: string): Promise<CompiledGrammar> {
    return this.compiler.compileGrammar(grammar);
  }

  newMatcher(grammar: CompiledGrammar): Promise<Matcher> {
    return this.library.GrammarMatcher.createGrammarMatcher(grammar);
  }

  /**
   * Inside a string whose length is limited, XGrammar would try every token, which takes longer than the model's step.
   * There, any plain token that is short enough fits, and only those with a quote or a backslash need to be tried.
   */
  async maskOf(matcher: Matcher): Promise<Int32Array> {
    let room = 0;
    while (room < MAX_TOKEN_CHARACTERS && matcher.acceptToken(this.vocabulary.tokens.length + 1)) room++;
    if (room === 0) return matcher.getNextTokenBitmask();
    matcher.rollBack(room);
    this.#plainUpTo ??= await this.#sortPlainTokens();
    const mask = (this.#plainUpTo[room] as Int32Array).slice();
    for (const id of this.#quoting) {
      if (!matcher.acceptToken(id)) continue;
      matcher.rollBack(1);
      setBit(mask, id, true);
    }
    return mask;
  }

  async #sortPlainTokens(): Promise<Int32Array[]> {
    const grammar = await this.compile(PLAIN_TEXT);
    const matcher = await this.newMatcher(grammar);
    const plain = await matcher.getNextTokenBitmask();
    for (const each of [matcher, grammar]) each.dispose();
    const masks = Array.from({ length: MAX_TOKEN_CHARACTERS + 1 }, () => new Int32Array(plain.length));
    for (const [id, token] of this.vocabulary.tokens.entries()) {
      if (!isSet(plain, id)) continue;
      for (const mask of masks.slice(charactersIn(token, this.vocabulary))) setBit(mask, id, true);
    }
    return masks;
  }
}
