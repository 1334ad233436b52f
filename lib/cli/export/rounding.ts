// A quantised file's layers round their inputs too, which Python does not do. This measures what that adds to the loss.
import { generator } from '../../generate/index.js';
import type { Model, Tensor } from '../../index.js';
import type { Checks } from './compare.js';

const lengthOf = (values: Tensor) => Math.sqrt(values.mul(values).sum().item() as number);

/** As shares of the results' sizes. */
async function errorsInCalls(model: Model, { calls }: Checks): Promise<number[]> {
  const errors: number[] = [];
  for (const { method, request, result } of calls) {
    const actual = (await model.method(method).run(request)) as Record<string, Tensor>;
    const floats = Object.entries(result as Record<string, Tensor>).filter(([, { dtype }]) => dtype === 'float32');
    errors.push(...floats.map(([key, wanted]) => lengthOf(wanted.sub(actual[key] as Tensor)) / lengthOf(wanted)));
  }
  return errors.filter(Number.isFinite);
}

/** In the probability of each generation's likeliest first token, as a share of that. */
async function errorsInGenerations(model: Model, { generations }: Checks): Promise<number[]> {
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

export async function describeRounding(model: Model, checks: Checks): Promise<string> {
  const errors = [...(await errorsInCalls(model, checks)), ...(await errorsInGenerations(model, checks))];
  const most = (100 * Math.max(0, ...errors)).toFixed(1);
  return `On a CPU the layers' inputs are rounded too, which moved the results by up to a further ${most}%.`;
}
