// The thread on which schemas are compiled and followed, with XGrammar.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Piscina } from 'piscina';
import { commonPrefixLength } from '../../support/objects.js';
import { grammarOf, SchemaProblem } from './grammar.js';
import type { Vocabulary } from './vocabulary.js';

export interface WorkerData {
  /** The path of XGrammar's file. */
  readonly library: string;
  readonly vocabulary: Vocabulary;
}

/** A task holds all that is needed to do it, so a new thread can go on where one was ended. */
export type Task =
  | { kind: 'masks'; generation: number; schema: string; answers: readonly (readonly number[])[] }
  | { kind: 'close'; generation: number };

/** In a mask, the bit after the vocabulary's last says whether the text may end. */
export type Reply = { masks: Int32Array[] } | { problem: string };

/** What is used of XGrammar. Its objects live in WebAssembly memory, and must be disposed of. */
interface Disposable {
  dispose(): void;
}
interface Matcher extends Disposable {
  acceptToken(token: number): boolean;
  rollBack(count: number): void;
  getNextTokenBitmask(): Promise<Int32Array>;
}
interface Compiler {
  compileGrammar(grammar: string): Promise<Disposable>;
}
interface Library {
  TokenizerInfo: {
    createTokenizerInfo(tokens: string[], kind: string, addsSpace: boolean, size: number, end: number): Promise<object>;
  };
  GrammarCompiler: { createGrammarCompiler(tokenizer: object, caches: boolean): Promise<Compiler> };
  GrammarMatcher: { createGrammarMatcher(compiled: Disposable): Promise<Matcher> };
}

const MAX_COMPILED_SCHEMAS = 32;

/** The package declares itself an ES module, but its file is in CommonJS form, so Node cannot load it by name. */
function loadLibrary(path: string): Library {
  const exports = {};
  const run = new Function('exports', 'module', 'require', '__filename', readFileSync(path, 'utf8'));
  run(exports, {}, createRequire(path), path);
  return exports as Library;
}

const { library, vocabulary } = Piscina.workerData as WorkerData;
const { TokenizerInfo, GrammarCompiler, GrammarMatcher } = loadLibrary(library);
const { tokens, encoding } = vocabulary;
const compiler = TokenizerInfo.createTokenizerInfo(
  [...tokens, '<end>'],
  encoding,
  false,
  tokens.length + 1,
  tokens.length,
).then((tokenizer) => GrammarCompiler.createGrammarCompiler(tokenizer, false));

/** The least recently used first. */
const compiled = new Map<string, Disposable>();
const generations = new Map<number, { matcher: Matcher; accepted: readonly number[] }>();

async function newMatcher(schema: string): Promise<Matcher> {
  const grammar = compiled.get(schema) ?? (await (await compiler).compileGrammar(grammarOf(JSON.parse(schema))));
  compiled.delete(schema);
  compiled.set(schema, grammar);
  for (const [oldest, unused] of compiled) {
    if (compiled.size <= MAX_COMPILED_SCHEMAS) break;
    compiled.delete(oldest);
    unused.dispose();
  }
  return GrammarMatcher.createGrammarMatcher(grammar);
}

async function masksFor({ generation, schema, answers }: Task & { kind: 'masks' }): Promise<Int32Array[]> {
  const state = generations.get(generation) ?? { matcher: await newMatcher(schema), accepted: [] };
  generations.set(generation, state);
  const masks: Int32Array[] = [];
  for (const answer of answers) {
    // One matcher serves all beams, by going back to where they part.
    const same = commonPrefixLength(answer, state.accepted);
    if (same < state.accepted.length) state.matcher.rollBack(state.accepted.length - same);
    for (const token of answer.slice(same)) {
      if (!state.matcher.acceptToken(token)) throw new Error(`The grammar does not take token ${token}.`);
    }
    state.accepted = answer;
    masks.push(await state.matcher.getNextTokenBitmask());
  }
  return masks;
}

export async function run(task: Task): Promise<Reply> {
  try {
    if (task.kind === 'masks') return { masks: await masksFor(task) };
    generations.get(task.generation)?.matcher.dispose();
    generations.delete(task.generation);
    return { masks: [] };
  } catch (error) {
    if (error instanceof SchemaProblem) return { problem: error.message };
    throw error;
  }
}
