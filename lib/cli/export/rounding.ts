// A quantised file's layers round their inputs too, which Python does not do. This measures what that adds to the loss.
import { toleranceFor } from '../../examples/precision.js';
import { inCalls } from '../../examples/replay.js';
import type { Examples } from '../../examples/stored.js';
import { generator } from '../../generate/index.js';
import type { Model } from '../../index.js';

/** The worst, as a share of a result's largest value. */
async function errorsInCalls(model: Model, examples: Examples): Promise<number[]> {
  const findings = await inCalls(model, examples, toleranceFor('int8'), 1);
  return findings.flatMap(({ difference }) => difference ?? []);
}

/** In the probability of each generation's likeliest first token, as a share of that. */
async function errorsInGenerations(model: Model, { generations }: Examples): Promise<number[]> {
  if (generations.length === 0) return [];
  await using lm = generator(model);
  const errors: number[] = [];
  for (const check of generations) {
    const expected = 'steps' in check ? check.steps[0]?.logprobs[0] : undefined;
    if (expected === undefined) continue;
    const { prompt, inputs, options } = check;
    for await (const { alternatives } of lm.generate(prompt, { ...options, ...(inputs && { inputs }) })) {
      errors.push(Math.abs(Math.expm1((alternatives?.[0]?.logprob ?? expected) - expected)));
      break;
    }
  }
  return errors;
}

export async function describeRounding(model: Model, examples: Examples): Promise<string> {
  const errors = [...(await errorsInCalls(model, examples)), ...(await errorsInGenerations(model, examples))];
  const most = (100 * Math.max(0, ...errors)).toFixed(1);
  return `On a CPU the layers' inputs are rounded too, which moved the results by up to a further ${most}%.`;
}
