// Compares an exported decoder with what transformers' `generate` answered under the model's own settings.
import { type GenerateOptions, generator, type Token } from '../generate/index.js';
import type { Model } from '../model/model.js';
import { sameItems } from '../support/objects.js';
import type { Finding } from './differences.js';
import type { Tolerance } from './precision.js';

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

interface Outcome {
  /** The worst difference of a log-probability. */
  off: number;
  failure?: string;
}

function inGreedy(made: Token[], { tokens, steps, largestLogit }: GreedyAnswer, tolerance: Tolerance): Outcome {
  const allowed = tolerance.logprob + 2 * tolerance.epsilon * 2 ** Math.floor(Math.log2(Math.max(largestLogit, 1)));
  let off = 0;
  for (const [index, { margin, ids, logprobs }] of steps.entries()) {
    for (const [rank, { id, logprob }] of (made[index]?.alternatives ?? []).entries()) {
      // A token that is not among Python's likeliest can only have swapped places with one that is.
      off = Math.max(off, Math.abs(Math.max(logprob, -1e4) - (logprobs[ids.indexOf(id)] ?? logprobs[rank] ?? logprob)));
    }
    if (!(off <= allowed))
      return { off, failure: `a log-probability of its token ${index} is off by ${off.toPrecision(2)}` };
    if (made[index]?.id === tokens[index]) continue;
    const wasNearTie = margin <= 2 * allowed;
    return wasNearTie
      ? { off }
      : { off, failure: `it generates [${made.map(({ id }) => id)}], and transformers [${tokens}]` };
  }
  return { off };
}

/** Coarse rounding decides which beams survive. */
function inBeamSearch(made: Token[], { hypotheses }: BeamAnswer, { logprob, mayTip }: Tolerance): Outcome {
  const ids = made.map(({ id }) => id);
  const { tokens, score } = hypotheses[0] as BeamAnswer['hypotheses'][number];
  const nearBest = hypotheses.filter((each) => score - each.score <= logprob);
  if (mayTip || nearBest.some((each) => sameItems(each.tokens, ids))) return { off: 0 };
  return { off: 0, failure: `its beam search gives [${ids}], and that of transformers [${tokens}]` };
}

/** The generations run together and with their prompts in chunks, as they will in a service. */
export async function inGenerations(model: Model, checks: GenerationCheck[], tolerance: Tolerance): Promise<Finding[]> {
  if (checks.length === 0) return [];
  await using lm = generator(model, { promptChunk: 16 });
  const compare = async (check: GenerationCheck) => {
    const { prompt, inputs, options } = check;
    const made: Token[] = [];
    for await (const token of lm.generate(prompt, { ...options, ...(inputs && { inputs }) })) made.push(token);
    return 'hypotheses' in check ? inBeamSearch(made, check, tolerance) : inGreedy(made, check, tolerance);
  };
  const outcomes = await Promise.all(checks.map(compare));
  const { failure } = outcomes.find((each) => each.failure) ?? {};
  const worst = Math.max(...outcomes.map(({ off }) => off));
  const detail =
    failure ?? `log-probabilities are off by up to ${worst.toPrecision(2)}, of ${tolerance.logprob} allowed`;
  return [{ subject: 'generation', detail, passed: failure === undefined }];
}
