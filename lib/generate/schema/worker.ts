// The thread on which schemas are compiled and followed, with XGrammar.
import { Piscina } from 'piscina';
import { commonPrefixLength } from '../../support/objects.js';
import { grammarOf, SchemaProblem } from './grammar.js';
import type { Vocabulary } from './vocabulary.js';
import { type CompiledGrammar, GrammarEngine, type Matcher } from './xgrammar.js';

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

const MAX_COMPILED_SCHEMAS = 32;

const { library, vocabulary } = Piscina.workerData as WorkerData;
const engine = GrammarEngine.open(library, vocabulary);

/** The least recently used first. */
const compiled = new Map<string, CompiledGrammar>();
const generations = new Map<number, { matcher: Matcher; accepted: readonly number[] }>();

async function newMatcher(schema: string): Promise<Matcher> {
  const grammar = compiled.get(schema) ?? (await (await engine).compile(grammarOf(JSON.parse(schema))));
  compiled.delete(schema);
  compiled.set(schema, grammar);
  for (const [oldest, unused] of compiled) {
    if (compiled.size <= MAX_COMPILED_SCHEMAS) break;
    compiled.delete(oldest);
    unused.dispose();
  }
  return (await engine).newMatcher(grammar);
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
    masks.push(await (await engine).maskOf(state.matcher));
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
