import { assertCharacters } from '../generate/tokenizer.js';
import type { Model } from '../model/model.js';
import { reading } from '../values/input/mismatch.js';
import { abortSignal, anyText, flag, listOf, readOptions, wholeNumber } from '../values/input/options.js';
import type { Tensor } from '../values/tensor/tensor.js';
import { inChunks } from './common/chunks.js';
import type { TaskOptions } from './common/inputs.js';
import { Runner } from './common/runner.js';
import { bestFirst, exportAgain, oncePerModel, requireTask } from './common/task.js';
import { TextReader, type Usage } from './text/reader.js';

export interface RerankOptions extends TaskOptions {
  /** How many of the best to give. Default: all. */
  topK?: number;
  /** The name of one of the model's prompts. Default: the model's default prompt, if it has one. */
  prompt?: string;
  /** Cuts a pair that is too long for the model, its longer text first. By default it is refused. */
  truncate?: boolean;
}

export interface Ranking {
  /** The passage's place in the list that was given. */
  index: number;
  score: number;
}

export interface Reranker {
  /** The best passage first. */
  rerank(query: string, passages: readonly string[], options?: RerankOptions): Promise<Ranking[]>;
}

const CHECKS = { topK: wholeNumber(1), prompt: anyText, truncate: flag, signal: abortSignal };
/** The query is tokenised again with each passage. */
const MAX_QUERY_CHARACTERS = 32_000;

/**
 * The output that has `CrossEncoder.predict`'s score. A file of manifest version 1 gives only the logit, and does not
 * say whether a sigmoid follows. The MS MARCO models are known to have none.
 */
function outputOf(model: Model): 'relevance' | 'scores' {
  if (model.manifest.get('prompting')) return 'relevance';
  if (model.manifest.get('source')?.startsWith('cross-encoder/ms-marco-')) return 'scores';
  throw exportAgain('how its logits become scores');
}

/** @internal */
export function rerankerOn(runner: Runner) {
  requireTask(runner.model, ['reranking'], 'rerank');
  const [reader, output] = [new TextReader(runner.model), outputOf(runner.model)];

  async function rerank(query: unknown, passages: unknown, options?: RerankOptions, usage?: Usage): Promise<Ranking[]> {
    const { topK, truncate, signal, ...given } = readOptions('options', options, CHECKS);
    const prompt = reader.promptNamed(given.prompt);
    const question = anyText(query, 'query');
    assertCharacters(question, 'The query', MAX_QUERY_CHARACTERS);
    const pairs = reading('passages', () => listOf(anyText)(passages, 'passages')).map(
      (each) => [question, each] as const,
    );
    const nameOf = (index: number) => `The query with passages[${index}]`;
    for (const [index, pair] of pairs.entries()) assertCharacters(pair, nameOf(index));

    const results = await inChunks(pairs.length, signal, async ([first = 0, ...rest], stop) => {
      const settings = { prompt, truncate, usage, signal: stop, nameOf: (at: number) => nameOf(first + at) };
      const requests = await reader.read(pairs.slice(first, first + 1 + rest.length), settings);
      return await Promise.all(
        requests.map((each) => runner.run<Record<typeof output, Tensor>>('forward', each, stop)),
      );
    });
    return bestFirst(
      results.map((result, index) => ({ index, score: result[output].item() as number })),
      topK,
    );
  }

  return { rerank };
}

/** Scores passages for a query, with a file that was exported for reranking. */
export const reranker = oncePerModel((model): Reranker => {
  const { rerank } = rerankerOn(new Runner(model));
  return { rerank: (query, passages, options) => rerank(query, passages, options) };
});
