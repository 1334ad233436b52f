// The comparison of raw input and of generations accepts Python's answers, and notices each kind of difference.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { inGenerations } from '../../dist/examples/generations.js';
import { toleranceFor } from '../../dist/examples/precision.js';
import { firstFailure, replay } from '../../dist/examples/replay.js';
import { parseExamples } from '../../dist/examples/stored.js';
import { answers, open as openDecoder } from '../generate/support.js';
import { modelPath } from '../helpers/index.js';
import { open } from '../tasks/support.js';

const CHANGES = [
  ['prompted', 'embed', ({ result }) => result[1].data.fill(0.3, 0, 1), /embed the result\.1 is off/],
  ['chat', 'tokens', (check) => Object.assign(check, { result: `${check.result},1` }), /tokens the result is/],
  ['reranker', 'rerank', ({ result }) => Object.assign(result[0], { score: result[0].score + 0.001 }), /nothing like/],
  ['sentiment', 'classify', ({ result }) => Object.assign(result[0], { label: result[1].label }), /nothing like/],
  ['entities', 'entities', ({ result }) => result.pop(), /has \d+ items/],
];

test.each(CHANGES)('%s is compared by %s', async (name, task, change, message) => {
  const model = await open(name);
  const checks = parseExamples(JSON.stringify(JSON.parse(readFileSync(modelPath('tasks/checks.json'), 'utf8'))[name]));
  const compare = async () => firstFailure(await replay(model, checks, toleranceFor('float32'), expect.fail));
  expect(await compare()).toBeUndefined();
  change(checks.tasks.find((each) => each.task === task));
  expect(await compare()).toMatch(message);
});

test.each([
  ['float32', 0.01],
  ['bfloat16', 1],
])('in %s, a generation whose log-probabilities are off by %d is noticed', async (dtype, error) => {
  const { model } = await openDecoder('llama');
  const { prompt, steps } = answers.logprobs;
  const [logprobs, ids] = steps.topk(5).map((each) => each.toArray().map((row) => row.map(Number)));
  const checkWith = (shift) => ({
    prompt,
    inputs: null,
    options: { maxTokens: 4, logprobs: 5 },
    tokens: ids.map(([best]) => best),
    steps: ids.map((row, at) => ({ margin: 9, ids: row, logprobs: logprobs[at].map((each) => each - shift) })),
    largestLogit: 10,
  });
  const compare = async (shift) => firstFailure(await inGenerations(model, [checkWith(shift)], toleranceFor(dtype)));
  expect(await compare(0)).toBeUndefined();
  expect(await compare(error)).toMatch(/log-probability of its token 0 is off/);
});
