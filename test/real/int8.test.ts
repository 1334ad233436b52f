import { describe, expect, test } from 'vitest';
import { ops, tensor } from '../../dist/index.js';
import { together } from '../batching/support.js';
import { expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

const cosine = (a, b) => ops.cosine_similarity(a.flatten(), b.flatten(), 0).item();

describe.runIf(process.arch === 'x64')("quantize: 'int8'", () => {
  const { minilm, sst2, distilgpt2 } = pythonAnswers('exported_text');

  test("MiniLM's embeddings are at cosine 0.99 to Python's, and merge", async () => {
    const model = await loadReal('minilm_export.pt2', { quantize: 'int8' });
    const requests = minilm.singles.map(({ args }) => args);
    const alone = await Promise.all(requests.map((request) => model.run(request)));
    const { results, stats } = await together(model, requests);
    expect(stats.modelCalls).toBeLessThan(requests.length);
    for (const [index, { result }] of minilm.singles.entries()) {
      expect(cosine(alone[index], result)).toBeGreaterThanOrEqual(0.99);
      expect(cosine(results[index], result)).toBeGreaterThanOrEqual(0.99);
    }
  });

  // Known to fail on a processor without AVX-512 VNNI: Python scores the third sentence 53 to 47, and rounding tips it.
  test("DistilBERT gives Python's labels", async () => {
    const model = await loadReal('sst2_export.pt2', { quantize: 'int8' });
    for (const { args, result } of [...sst2.singles, sst2.padded]) {
      const { logits } = await model.run(args[0]);
      expectClose(logits.argmax(-1), result.logits.argmax(-1));
      expect(cosine(logits, result.logits)).toBeGreaterThanOrEqual(0.99);
    }
  });

  test("DistilBERT's logits are nearer to Python's than in PyTorch's own int8", async () => {
    const model = await loadReal('sst2_export.pt2', { quantize: 'int8' });
    const ours = await Promise.all(sst2.singles.map(async ({ args }) => (await model.run(args[0])).logits));
    const expected = ops.cat(sst2.singles.map(({ result }) => result.logits));
    const errorOf = (logits) => Math.hypot(...ops.cat(logits).sub(expected).data);
    expect(errorOf(ours)).toBeLessThan(errorOf(sst2.int8Logits));
  });

  test("distilgpt2's scores keep their direction at least as well as in PyTorch's own int8", async () => {
    const past = Array(6).fill(Array(2).fill(tensor([], [1, 12, 0, 64])));
    const [int8, plain] = await Promise.all(
      [{ quantize: 'int8' }, { optimize: false }].map((options) => loadReal('distilgpt2_export.pt2', options)),
    );
    // Scores mean the same when one number is added to them all, and GPT-2's are all far below zero.
    const centred = ([scores]) => scores.sub(scores.mean());
    for (const [index, tokens] of distilgpt2.tokens.entries()) {
      const [actual, expected] = [await int8.forward([tokens], past), await plain.forward([tokens], past)];
      expect(cosine(centred(actual), centred(expected))).toBeGreaterThanOrEqual(distilgpt2.int8Cosines[index]);
    }
  });
});
