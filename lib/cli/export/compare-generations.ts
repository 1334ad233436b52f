// Compares an exported decoder with what transformers' `generate` answered under the model's own settings.
import { type GenerateOptions, generator, type Token } from '../../generate/index.js';
import type { Model } from '../../index.js';
import { sameItems } from '../../support/objects.js';

interface GreedyAnswer {
  tokens: number[];
  /** For each token: by how much its score beat the next best, and the model's likeliest tokens. */
  steps: { margin: number; ids: number[]; logprobs: number[] }[];
  largestLogit: number;
}

interface BeamAnswer {
  /** The best first. */
  hypotheses: { tokens: number[]; score: number }[];
}

/** As python/exporter/generation_checks.py writes it. */
export type GenerationCheck = {
  prompt: number[];
  inputs: Record<string, unknown> | null;
  options: GenerateOptions;
} & (GreedyAnswer | BeamAnswer);

/**
 * How far a log-probability may be off: `error` for rounding inside the model, and two steps of the dtype at the size
 * of the logits, which some models push far from 0. A step is at most `epsilon` times that size.
 */
const ROUNDING = {
  float32: { error: 2e-3, epsilon: 2 ** -23 },
  float16: { error: 0.1, epsilon: 2 ** -10 },
  bfloat16: { error: 0.5, epsilon: 2 ** -7 },
};

type Precision = keyof typeof ROUNDING;

function inGreedy(made: Token[], { tokens, steps, largestLogit }: GreedyAnswer, dtype: Precision): string | undefined {
  const { error, epsilon } = ROUNDING[dtype];
  const tolerance = error + 2 * epsilon * 2 ** Math.floor(Math.log2(Math.max(largestLogit, 1)));
  for (const [index, { margin, ids, logprobs }] of steps.entries()) {
    for (const [rank, { id, logprob }] of (made[index]?.alternatives ?? []).entries()) {
      // A token that is not among Python's likeliest can only have swapped places with one that is.
      const off = Math.abs(Math.max(logprob, -1e4) - (logprobs[ids.indexOf(id)] ?? logprobs[rank] ?? logprob));
      if (off > tolerance) return `a log-probability of its token ${index} is off by ${off.toPrecision(2)}`;
    }
    if (made[index]?.id === tokens[index]) continue;
    const wasNearTie = margin <= 2 * tolerance;
    return wasNearTie ? undefined : `it generates [${made.map(({ id }) => id)}], and transformers [${tokens}]`;
  }
  return undefined;
}

function inBeamSearch(made: Token[], { hypotheses }: BeamAnswer, dtype: Precision): string | undefined {
  const ids = made.map(({ id }) => id);
  const { tokens, score } = hypotheses[0] as BeamAnswer['hypotheses'][number];
  const nearBest = hypotheses.filter((each) => score - each.score <= ROUNDING[dtype].error);
  if (nearBest.some((each) => sameItems(each.tokens, ids))) return undefined;
  return `its beam search gives [${ids}], and that of transformers [${tokens}]`;
}

/** The generations run together and with their prompts in chunks, as they will in a service. */
export async function inGenerations(model: Model, checks: GenerationCheck[], dtype: Precision) {
  if (checks.length === 0) return undefined;
  await using lm = generator(model, { promptChunk: 16 });
  const compare = async (check: GenerationCheck) => {
    const { prompt, inputs, options } = check;
    const made: Token[] = [];
    for await (const token of lm.generate(prompt, { ...options, ...(inputs && { inputs }) })) made.push(token);
    return 'hypotheses' in check ? inBeamSearch(made, check, dtype) : inGreedy(made, check, dtype);
  };
  return (await Promise.all(checks.map(compare))).find(Boolean);
}
